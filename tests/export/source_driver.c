/* Call exported C kernels on frames from standard input. Each buffer is allocated at its exact
 * size, so that a sanitizer sees any stray access. "kernels.h" holds the kernels and KERNELS.
 *
 * In:  the kernel's number, height, width and row_stride as int64, then the frame; many times.
 * Out: the values, then the positions if there are any. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    int (*pool)(const void *src, int64_t height, int64_t width, int64_t step, void *values, void *at);
    int64_t (*outputs)(int64_t height, int64_t width);
    int64_t channels;
    size_t cell_bytes, position_bytes;
} Kernel;

#include "kernels.h"

static int refuses_nonsense(const Kernel *k) {
    const int64_t row = 64 * k->channels, wraps = INT64_C(1) << 32;
    const int64_t sizes[][3] = {
        {0, 64, row}, {-1, 64, row}, {64, 0, row}, {64, -64, row}, {64, 64, row - 1},
        {64, 64, -row}, {64, 64, 0}, {64, 64, INT64_MIN}, {INT64_MAX, 64, row},
        {64, INT64_MAX, INT64_MAX}, {wraps, 64, wraps},
        /* The last four are refused only where addresses have 32 bits. */
        {wraps + 64, 64, row}, {64, 64, wraps + row}, {64, wraps + 64, wraps * k->channels + row},
        {wraps / row / (int64_t)k->cell_bytes, 64, row},
    };
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes - (sizeof(void *) == 4 ? 0 : 4); i++)
        if (k->pool(NULL, sizes[i][0], sizes[i][1], sizes[i][2], NULL, NULL) != 1) return 0;
    return 1;
}

static void *exactly(size_t bytes) { return bytes ? malloc(bytes) : NULL; }

int main(void) {
    int64_t in[4];
    while (fread(in, sizeof in, 1, stdin) == 1) {
        const Kernel *k = &KERNELS[in[0]];
        size_t cells = (size_t)((in[1] - 1) * in[3] + in[2] * k->channels);
        size_t outputs = (size_t)k->outputs(in[1], in[2]);
        void *src = exactly(cells * k->cell_bytes), *values = exactly(outputs * k->cell_bytes);
        void *positions = exactly(outputs * k->position_bytes);
        if (!refuses_nonsense(k)) return 4;
        if (fread(src, k->cell_bytes, cells, stdin) != cells) return 5;
        if (k->pool(src, in[1], in[2], in[3], values, positions) != 0) return 6;
        if (values) fwrite(values, k->cell_bytes, outputs, stdout);
        if (positions) fwrite(positions, k->position_bytes, outputs, stdout);
        free(src), free(values), free(positions);
    }
    return 0;
}
