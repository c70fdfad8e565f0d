/* Evaluates the arithmetic that the compiler leaves to the host: a kernel's guard, which tells whether its fast version
   is right for a box of work-items, and float64 arithmetic on its arguments. */
#ifndef MANYCORE_EVALUATOR_H
#define MANYCORE_EVALUATOR_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "overflow.h"

/* As in compiler/passes/steps.py. Step n leaves its value in slot n; `a` and `b` name earlier slots unless noted. */
enum {
    MC_STEP_CONSTANT, /* the bits a */
    MC_STEP_WORD,     /* word a of the argument block, sign-extended from its low b bits */
    MC_STEP_FIRST,    /* the box's first position on axis a */
    MC_STEP_LAST,     /* its last */
    MC_STEP_ADD,
    MC_STEP_SCALE,    /* slot a times the number b */
    MC_STEP_MUL,
    MC_STEP_FLOORDIV, /* fails unless slot b is positive */
    MC_STEP_MIN,
    MC_STEP_MAX,
    MC_STEP_REQUIRE,  /* fails unless slot a is at least the number b */
    MC_STEP_FLOAT,    /* the integer in slot a as a float64 */
    MC_STEP_FADD,
    MC_STEP_FSUB,
    MC_STEP_FMUL,
    MC_STEP_FDIV,
    MC_STEP_FNEG,
    MC_STEP_FSQRT,
    MC_STEP_NARROW,   /* the float64 in slot a as a float32, in the low half */
    MC_STEP_STORE,    /* sets word b of the results to slot a */
};

#define MC_MAX_STEPS 2048

typedef struct { int64_t code, a, b; } mc_step;

typedef union {
    int64_t integer;
    double real;
    float narrow;
} mc_slot;

/* Gives 0 if a step fails, as one does whose integer overflows. The box runs from `start` up to, and not including,
   `stop`. `results` may be `words`, or NULL if no step stores. */
static inline int mc_evaluate(const mc_step *steps, size_t count, const int64_t *words, const int64_t start[3],
                              const int64_t stop[3], int64_t *results) {
    mc_slot slots[MC_MAX_STEPS];
    for (size_t n = 0; n < count; n++) {
        int64_t a = steps[n].a, b = steps[n].b, *out = &slots[n].integer;
        switch (steps[n].code) {
        case MC_STEP_CONSTANT: *out = a; break;
        case MC_STEP_WORD: *out = (int64_t)((uint64_t)words[a] << (64 - b)) >> (64 - b); break;
        case MC_STEP_FIRST: *out = start[a]; break;
        case MC_STEP_LAST: *out = stop[a] - 1; break;
        case MC_STEP_ADD: if (mc_add_overflows(slots[a].integer, slots[b].integer, out)) return 0; break;
        case MC_STEP_SCALE: if (mc_mul_overflows(slots[a].integer, b, out)) return 0; break;
        case MC_STEP_MUL: if (mc_mul_overflows(slots[a].integer, slots[b].integer, out)) return 0; break;
        case MC_STEP_FLOORDIV:
            if (slots[b].integer <= 0) return 0;
            *out = slots[a].integer / slots[b].integer - (slots[a].integer % slots[b].integer < 0);
            break;
        case MC_STEP_MIN: slots[n] = slots[slots[a].integer < slots[b].integer ? a : b]; break;
        case MC_STEP_MAX: slots[n] = slots[slots[a].integer > slots[b].integer ? a : b]; break;
        case MC_STEP_REQUIRE: if (slots[a].integer < b) return 0; break;
        case MC_STEP_FLOAT: slots[n].real = (double)slots[a].integer; break;
        case MC_STEP_FADD: slots[n].real = slots[a].real + slots[b].real; break;
        case MC_STEP_FSUB: slots[n].real = slots[a].real - slots[b].real; break;
        case MC_STEP_FMUL: slots[n].real = slots[a].real * slots[b].real; break;
        case MC_STEP_FDIV: slots[n].real = slots[a].real / slots[b].real; break;
        case MC_STEP_FNEG: slots[n].real = -slots[a].real; break;
        case MC_STEP_FSQRT: slots[n].real = sqrt(slots[a].real); break;
        case MC_STEP_NARROW:
            slots[n].integer = 0;
            slots[n].narrow = (float)slots[a].real;
            break;
        case MC_STEP_STORE:
            if (!results) return 0;
            results[b] = slots[a].integer;
            break;
        default: return 0;
        }
    }
    return 1;
}

static inline int mc_guard_holds(const mc_step *steps, size_t count, const int64_t *words, const int64_t start[3],
                                 const int64_t stop[3]) {
    return mc_evaluate(steps, count, words, start, stop, NULL);
}

#endif
