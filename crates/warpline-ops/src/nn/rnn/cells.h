// What a recurrent cell does to one feature of one sequence in one direction, which is a *state*.
// plan.rs has the layouts. Each cell reads what it can before its matrix product is known.
#pragma once

#include "early.h"

#define TANH 0
#define RELU 1
#define LSTM 2
#define GRU 3

typedef struct {
    uint64_t cell, steps, batch, hidden, directions, step_rows, sequence_rows, step;
} Step;

#define GATES_OF(cell) ((cell) == LSTM ? 4 : (cell) == GRU ? 3 : 1)

// The places of a state: among the running ones, among the values of each direction and row, among
// the gates, and in the layer's output.
typedef struct {
    size_t direction, feature, state, own, gate, output;
} Places;

FUNCTION Places places_of(Step s, size_t direction, size_t sequence, size_t feature) {
    const size_t step = direction ? s.steps - 1 - s.step : s.step;
    const size_t row = step * s.step_rows + sequence * s.sequence_rows;
    const size_t line = (direction * s.steps * s.batch + row) * s.hidden;
    Places at = {direction,
                 feature,
                 (direction * s.batch + sequence) * s.hidden + feature,
                 line + feature,
                 line * GATES_OF(s.cell) + feature,
                 (row * s.directions + direction) * s.hidden + feature};
    return at;
}

FUNCTION real sigmoid(real x) { return 1 / (1 + MATH(exp)(-x)); }

// `tanh`, but exactly 1 far out. PoCL's stops short of that, which leaves a saturated gate a gradient.
FUNCTION real squash(real x) { return x > 20 ? 1 : x < -20 ? -1 : MATH(tanh)(x); }

// `gates` comes with the input's terms. With `saves`, they are replaced by their activations, and
// `before` and `extra` are filled.
#define FORWARD_PARAMETERS                                                                   \
    unsigned has_bias, unsigned saves, size_t direction_step, __global const real* biases,   \
        __global real* gates, __global real* before, __global real* extra, __global real* c, \
        __global real* y
#define FORWARD_ARGUMENTS has_bias, saves, direction_step, biases, gates, before, extra, c, y

// The terms of each gate. The matrix product is yet to be added to those `from_hidden`, and `biases`
// to those `from_input`: that would make a thread wait for these loads.
typedef struct {
    real from_input[4], biases[4], from_hidden[4], hidden, cell;
} Terms;

FUNCTION Terms read_terms(Step s, Places at, real hidden, FORWARD_PARAMETERS) {
    Terms t = {{0}, {0}, {0}, hidden, s.cell == LSTM ? c[at.state] : 0};
    UNROLLED(g, 4) if (g < GATES_OF(s.cell)) {
        const size_t bias = at.direction * direction_step + g * s.hidden + at.feature;
        t.from_input[g] = gates[at.gate + g * s.hidden];
        t.biases[g] = has_bias ? biases[bias] : 0;
        t.from_hidden[g] = has_bias ? biases[bias + GATES_OF(s.cell) * s.hidden] : 0;
    }
    return t;
}

// Gives the new hidden state.
FUNCTION real advance(Step s, Places at, Terms t, FORWARD_PARAMETERS) {
    UNROLLED(g, 4) t.from_input[g] += t.biases[g];
    real active[4] = {0}, sum = t.from_input[0] + t.from_hidden[0], result;
    if (s.cell == LSTM) {
        active[0] = sigmoid(sum);
        active[1] = sigmoid(t.from_input[1] + t.from_hidden[1]);
        active[2] = squash(t.from_input[2] + t.from_hidden[2]);
        active[3] = sigmoid(t.from_input[3] + t.from_hidden[3]);
        if (saves) extra[at.own] = t.cell;
        const real kept = active[1] * t.cell + active[0] * active[2];
        c[at.state] = kept;
        result = active[3] * squash(kept);
    } else if (s.cell == GRU) {
        active[0] = sigmoid(sum);
        active[1] = sigmoid(t.from_input[1] + t.from_hidden[1]);
        active[2] = squash(t.from_input[2] + active[0] * t.from_hidden[2]);
        if (saves) extra[at.own] = t.from_hidden[2];
        result = active[2] + active[1] * (t.hidden - active[2]);
    } else {
        result = active[0] = s.cell == TANH ? squash(sum) : sum < 0 ? 0 : sum;
    }
    y[at.output] = result;
    if (saves) {
        before[at.own] = t.hidden;
        UNROLLED(g, 4) if (g < GATES_OF(s.cell)) gates[at.gate + g * s.hidden] = active[g];
    }
    return result;
}

#define BACKWARD_PARAMETERS                                                                   \
    __global const real* gates, __global const real* before, __global const real* extra,      \
        __global const real* dy, __global real* dh, __global real* dc, __global real* dgates, \
        __global real* dhidden_gates
#define BACKWARD_ARGUMENTS gates, before, extra, dy, dh, dc, dgates, dhidden_gates

// What the forward pass saved of a state, and the gradients of its two values.
typedef struct {
    real gates[4], before, extra, dy, dhidden, dcell;
} Saved;

FUNCTION Saved read_saved(Step s, Places at, real dhidden, BACKWARD_PARAMETERS) {
    Saved saved = {{0}, s.cell == GRU ? before[at.own] : 0, s.cell >= LSTM ? extra[at.own] : 0,
                   dy[at.output], dhidden, s.cell == LSTM ? dc[at.state] : 0};
    UNROLLED(g, 4) if (g < GATES_OF(s.cell)) saved.gates[g] = gates[at.gate + g * s.hidden];
    return saved;
}

// Sets the gradients of the gates' terms from the input. Those from the hidden state differ only
// in a GRU, which has `dhidden_gates` for them, and leaves in `dh` the part that bypasses the gates.
FUNCTION void retreat(Step s, Places at, Saved saved, BACKWARD_PARAMETERS) {
    const real d = saved.dhidden + saved.dy, first = saved.gates[0];
    const size_t gate = at.gate, hidden = s.hidden;
    if (s.cell == LSTM) {
        const real input = first, forget = saved.gates[1], fresh = saved.gates[2], shown = saved.gates[3];
        const real squashed = squash(forget * saved.extra + input * fresh);
        const real dkept = saved.dcell + d * shown * (1 - squashed * squashed);
        dgates[gate] = dkept * fresh * input * (1 - input);
        dgates[gate + hidden] = dkept * saved.extra * forget * (1 - forget);
        dgates[gate + 2 * hidden] = dkept * input * (1 - fresh * fresh);
        dgates[gate + 3 * hidden] = d * squashed * shown * (1 - shown);
        dc[at.state] = dkept * forget;
    } else if (s.cell == GRU) {
        const real reset = first, update = saved.gates[1], fresh = saved.gates[2];
        const real dfresh = d * (1 - update) * (1 - fresh * fresh);
        const real dreset = dfresh * saved.extra * reset * (1 - reset);
        const real dupdate = d * (saved.before - fresh) * update * (1 - update);
        dgates[gate] = dhidden_gates[gate] = dreset;
        dgates[gate + hidden] = dhidden_gates[gate + hidden] = dupdate;
        dgates[gate + 2 * hidden] = dfresh;
        dhidden_gates[gate + 2 * hidden] = dfresh * reset;
        dh[at.state] = d * update;
    } else {
        dgates[gate] = s.cell == TANH ? d * (1 - first * first) : first <= 0 ? 0 : d;
    }
}
