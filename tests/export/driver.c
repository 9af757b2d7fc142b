/* Call an exported `pool` on frames from standard input, with every buffer against a guard page.
 *
 * In:  height, width, row_stride and flush_with_end as int64, then the frame; any number of times.
 * Out: the values, then the indices if built with ARGMAX. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pool.h"

static void *guarded(size_t bytes, int64_t flush_with_end) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), inner = (bytes + page - 1) / page * page;
    char *base = (char *)mmap(NULL, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED || (inner && mprotect(base + page, inner, PROT_READ | PROT_WRITE))) exit(3);
    return base + page + (flush_with_end ? inner - bytes : 0);
}

#ifdef ARGMAX
#define CALL(src, h, w, step, values, indices, scratch) pool(src, h, w, step, values, indices, scratch)
#else
#define CALL(src, h, w, step, values, indices, scratch) pool(src, h, w, step, values, scratch)
#endif

static int refuses(int64_t height, int64_t width, int64_t row_stride) {
    return CALL(NULL, height, width, row_stride, NULL, NULL, NULL) == 1;
}

int main(void) {
    int64_t row = 64 * POOL_CHANNELS, in[4];
    if (!refuses(0, 64, row) || !refuses(-1, 64, row) || !refuses(64, 0, row) ||
        !refuses(64, -64, row) || !refuses(64, 64, row - 1) || !refuses(64, 64, -row) ||
        !refuses(64, 64, 0) || !refuses(INT64_MAX, 64, row) || !refuses(64, INT64_MAX, INT64_MAX) ||
        pool_scratch_bytes(-1, 64) != 0)
        return 4;
    while (fread(in, sizeof in, 1, stdin) == 1) {
        size_t cells = (size_t)((in[0] - 1) * in[2] + in[1] * POOL_CHANNELS);
        size_t outputs = (size_t)(POOL_OUT_HEIGHT(in[0]) * POOL_OUT_WIDTH(in[1]) * POOL_CHANNELS);
        CELL *src = (CELL *)guarded(cells * sizeof(CELL), in[3]);
        CELL *values = (CELL *)guarded(outputs * sizeof(CELL), in[3]);
        int64_t *indices = (int64_t *)guarded(outputs * sizeof(int64_t), in[3]);
        void *scratch = guarded((size_t)pool_scratch_bytes(in[0], in[1]), in[3]);
        if (fread(src, sizeof(CELL), cells, stdin) != cells) return 5;
        if (CALL(src, in[0], in[1], in[2], values, indices, scratch) != 0) return 6;
        fwrite(values, sizeof(CELL), outputs, stdout);
#ifdef ARGMAX
        fwrite(indices, sizeof(int64_t), outputs, stdout);
#endif
        (void)indices;
    }
    return 0;
}
