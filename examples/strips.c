/* Pool a raw frame of any height, a strip at a time, in fixed buffers.
 *
 *   maxpool export pool.o --target aarch64-linux-gnu --dtype uint16 -k 4 --argmax
 *   aarch64-linux-gnu-gcc -O2 -static -I. examples/strips.c pool.o -o strips
 *   ./strips WIDTH < frame.raw > pooled.raw
 *
 * It reports the hottest pixel on standard error. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pool.h"

#if POOL_STRIDE_HEIGHT > POOL_WINDOW_HEIGHT || POOL_CHANNELS != 1
#error "this example is for one channel, and windows that leave no rows out"
#endif

#define MOST_WIDTH 4096
#define OUT_ROWS 8 /* in a whole strip */
#define STRIP_ROWS ((OUT_ROWS - 1) * POOL_STRIDE_HEIGHT + POOL_WINDOW_HEIGHT)

static uint16_t strip[STRIP_ROWS * MOST_WIDTH];
static uint16_t values[OUT_ROWS * POOL_OUT_WIDTH(MOST_WIDTH)];
static int64_t indices[OUT_ROWS * POOL_OUT_WIDTH(MOST_WIDTH)];
static char scratch[64 * 1024];

static int fail(const char *cause) {
    fprintf(stderr, "strips: %s\n", cause);
    return 1;
}

int main(int argc, char **argv) {
    int64_t width = argc == 2 ? atoll(argv[1]) : 0;
    if (width < POOL_WINDOW_WIDTH || width > MOST_WIDTH)
        return fail("give the frame's width, from one window to 4096 pixels");
    if (pool_scratch_bytes(STRIP_ROWS, width) > (int64_t)sizeof scratch)
        return fail("the scratch buffer is too small for this kernel");

    size_t row_bytes = (size_t)width * sizeof *strip;
    int64_t top = 0, rows = 0; /* the frame's rows that the strip holds */
    int64_t hottest = -1, hottest_at = 0;
    for (;;) {
        rows += (int64_t)fread(strip + rows * width, row_bytes, (size_t)(STRIP_ROWS - rows), stdin);
        if (rows < POOL_WINDOW_HEIGHT) break;
        if (pool(strip, rows, width, width, values, indices, scratch)) return fail("bad sizes");

        size_t count = (size_t)(POOL_OUT_HEIGHT(rows) * POOL_OUT_WIDTH(width));
        if (fwrite(values, sizeof *values, count, stdout) != count) return fail("cannot write");
        for (size_t i = 0; i < count; i++)
            if (values[i] > hottest) hottest = values[i], hottest_at = top * width + indices[i];

        /* The rows that the next window begins with move to the top. */
        int64_t used = POOL_OUT_HEIGHT(rows) * POOL_STRIDE_HEIGHT;
        top += used, rows -= used;
        memmove(strip, strip + used * width, (size_t)rows * row_bytes);
    }
    if (ferror(stdin)) return fail("cannot read");
    if (hottest < 0) return fail("the frame has fewer rows than one window");
    fprintf(stderr, "hottest: %" PRId64 " at row %" PRId64 ", column %" PRId64 "\n", hottest,
            hottest_at / width, hottest_at % width);
    return 0;
}
