// One step of a recurrent layer, after its matrix products. A thread has one feature of one
// sequence in one direction. plan.rs has the layouts.
#include "common.h"

#define TANH 0
#define RELU 1
#define LSTM 2
#define GRU 3

#define SIZES \
    unsigned cell, size_t states, size_t steps, size_t batch, size_t hidden, size_t directions, \
    size_t step_rows, size_t sequence_rows, size_t step

// Loops over a thread's states, and names their places: `own` among the values of each direction and
// row, `gate` among the gates, and `output` in the layer's output.
#define FOR_EACH_STATE \
    size_t width = (cell == LSTM ? 4 : cell == GRU ? 3 : 1) * hidden; \
    for (size_t state = THREAD_INDEX; state < states; state += (size_t)gridDim.x * blockDim.x) { \
        size_t line = state / hidden, feature = state - line * hidden; \
        size_t direction = line >= batch, sequence = line - direction * batch; \
        size_t row = (direction ? steps - 1 - step : step) * step_rows + sequence * sequence_rows; \
        size_t own = (direction * steps * batch + row) * hidden + feature; \
        size_t gate = (direction * steps * batch + row) * width + feature; \
        size_t output = (row * directions + direction) * hidden + feature;
#define END_FOR }

__device__ real sigmoid(real x) {
    return 1 / (1 + MATH(exp)(-x));
}

// `tanh`, but exactly 1 far out. PoCL's stops short of that, which leaves a saturated gate a gradient.
__device__ real squash(real x) {
    return x > 20 ? 1 : x < -20 ? -1 : MATH(tanh)(x);
}

// `gates` comes with the input's terms and `recurrent` with the hidden state's. With `saves`, the
// gates are replaced by their activations, and `before` and `extra` are filled.
__global__ void forward_step(
    SIZES, unsigned has_bias, unsigned saves, size_t direction_step, __global const real* biases,
    __global const real* recurrent, __global real* gates, __global real* before,
    __global real* extra, __global real* h, __global real* c, __global real* y
) {
    FOR_EACH_STATE
        real from_input[4] = {0}, from_hidden[4] = {0}, active[4] = {0};
        for (unsigned g = 0; g < 4; g++) {
            if (g * hidden >= width) continue;
            size_t bias = direction * direction_step + g * hidden + feature;
            from_input[g] = gates[gate + g * hidden] + (has_bias ? biases[bias] : 0);
            from_hidden[g] = recurrent[line * width + g * hidden + feature]
                + (has_bias ? biases[bias + width] : 0);
        }
        real old = h[state], sum = from_input[0] + from_hidden[0], result;
        if (cell == LSTM) {
            active[0] = sigmoid(sum);
            active[1] = sigmoid(from_input[1] + from_hidden[1]);
            active[2] = squash(from_input[2] + from_hidden[2]);
            active[3] = sigmoid(from_input[3] + from_hidden[3]);
            if (saves) extra[own] = c[state];
            real kept = active[1] * c[state] + active[0] * active[2];
            c[state] = kept;
            result = active[3] * squash(kept);
        } else if (cell == GRU) {
            active[0] = sigmoid(sum);
            active[1] = sigmoid(from_input[1] + from_hidden[1]);
            active[2] = squash(from_input[2] + active[0] * from_hidden[2]);
            if (saves) extra[own] = from_hidden[2];
            result = active[2] + active[1] * (old - active[2]);
        } else {
            result = active[0] = cell == TANH ? squash(sum) : sum < 0 ? 0 : sum;
        }
        h[state] = y[output] = result;
        if (!saves) continue;
        before[own] = old;
        for (unsigned g = 0; g < 4; g++) {
            if (g * hidden < width) gates[gate + g * hidden] = active[g];
        }
    END_FOR
}

// Sets the gradients of the gates' terms from the input. Those from the hidden state differ only
// in a GRU, which has `dhidden_gates` for them, and leaves in `dh` the part that bypasses the gates.
__global__ void backward_step(
    SIZES, __global const real* gates, __global const real* before, __global const real* extra,
    __global const real* dy, __global real* dh, __global real* dc, __global real* dgates,
    __global real* dhidden_gates
) {
    FOR_EACH_STATE
        real d = dh[state] + dy[output], first = gates[gate];
        if (cell == LSTM) {
            real input = first, forget = gates[gate + hidden];
            real fresh = gates[gate + 2 * hidden], shown = gates[gate + 3 * hidden];
            real squashed = squash(forget * extra[own] + input * fresh);
            real dkept = dc[state] + d * shown * (1 - squashed * squashed);
            dgates[gate] = dkept * fresh * input * (1 - input);
            dgates[gate + hidden] = dkept * extra[own] * forget * (1 - forget);
            dgates[gate + 2 * hidden] = dkept * input * (1 - fresh * fresh);
            dgates[gate + 3 * hidden] = d * squashed * shown * (1 - shown);
            dc[state] = dkept * forget;
        } else if (cell == GRU) {
            real reset = first, update = gates[gate + hidden], fresh = gates[gate + 2 * hidden];
            real dfresh = d * (1 - update) * (1 - fresh * fresh);
            real dreset = dfresh * extra[own] * reset * (1 - reset);
            real dupdate = d * (before[own] - fresh) * update * (1 - update);
            dgates[gate] = dhidden_gates[gate] = dreset;
            dgates[gate + hidden] = dhidden_gates[gate + hidden] = dupdate;
            dgates[gate + 2 * hidden] = dfresh;
            dhidden_gates[gate + 2 * hidden] = dfresh * reset;
            dh[state] = d * update;
        } else {
            dgates[gate] = cell == TANH ? d * (1 - first * first) : first <= 0 ? 0 : d;
        }
    END_FOR
}
