/* On board: shrink a raw frame of any height to its maxima and their offsets, in fixed buffers.
 *
 *   maxpool export pool.o --target armv7-linux-gnueabihf --dtype uint16 -k 16 \
 *       --nodata 65535 --partial --offsets
 *   arm-linux-gnueabihf-gcc -O2 -static -I. examples/downlink.c pool.o -o downlink
 *   ./downlink WIDTH < frame.raw > sent.bin
 *
 * For each strip of the frame it sends a row of values, then their offsets.
 * downlink.py builds and runs it, and plays the ground station. */
#include <stdio.h>
#include <stdlib.h>

#include "pool.h"

#if POOL_STRIDE_HEIGHT != POOL_WINDOW_HEIGHT || POOL_CHANNELS != 1
#error "this example is for one channel, and windows that neither overlap nor skip rows"
#endif

#define MOST_WIDTH 4096

static uint16_t strip[POOL_WINDOW_HEIGHT * MOST_WIDTH];
static uint16_t values[POOL_OUT_WIDTH(MOST_WIDTH)];
static uint8_t offsets[POOL_OUT_WIDTH(MOST_WIDTH)];
static char scratch[80 * 1024];

static int fail(const char *cause) {
    fprintf(stderr, "downlink: %s\n", cause);
    return 1;
}

int main(int argc, char **argv) {
    int64_t width = argc == 2 ? atoll(argv[1]) : 0, rows;
    if (width < 1 || width > MOST_WIDTH) return fail("give the frame's width, up to 4096 pixels");

    /* The last strip may have fewer rows. Offsets count within a window, so no strip needs another. */
    while ((rows = (int64_t)fread(strip, (size_t)width * sizeof *strip, POOL_WINDOW_HEIGHT, stdin))) {
        if (pool_scratch_bytes(rows, width) > (int64_t)sizeof scratch)
            return fail("the scratch buffer is too small for this kernel");
        if (pool(strip, rows, width, width, values, offsets, scratch)) return fail("bad sizes");
        size_t count = (size_t)(POOL_OUT_HEIGHT(rows) * POOL_OUT_WIDTH(width));
        fwrite(values, sizeof *values, count, stdout);
        fwrite(offsets, sizeof *offsets, count, stdout);
    }
    if (ferror(stdin)) return fail("cannot read");
    return fflush(stdout) || ferror(stdout) ? fail("cannot write") : 0;
}
