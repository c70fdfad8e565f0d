#include "copies.h"

#include <stdlib.h>
#include <string.h>

#include "entry.h"

#define MOST_BYTES 64e6 /* of all copies together */
enum { LINE_BYTES = 64, TASK_ELEMENTS = 8192, RUN_ELEMENTS = 256 };
enum { PLAIN_ELEMENTS = 8 }; /* so many are cleared and added without atomics in the time of one atomic */

static int64_t whole_lines(int64_t bytes) { return (bytes + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES; }
static char *block_of(const mc_copies *copies, int thread) { return copies->blocks + thread * copies->block_size; }

int mc_copies_make(mc_copies *copies, const mc_summed *summed, const int64_t *words, int64_t word_count, double items,
                   int threads) {
    *copies = (mc_copies){.summed = summed, .words = words, .word_count = word_count, .threads = threads};
    int64_t size = LINE_BYTES + whole_lines(word_count * 8);
    int chosen = 0, in_place = 0;
    for (int n = 0; n < MC_MAX_SUMMED && summed[n].additions; n++) {
        if (summed[n].is_exclusive && threads == 1) in_place |= 1 << n;
        if (in_place >> n || !words[MC_DISJOINT_WORD]) continue;
        const int64_t *shape = words + summed[n].word + 1, *strides = shape + summed[n].ndim;
        int64_t lowest = 0, length = 1 + summed[n].is_complex;
        for (int64_t axis = 0; axis < summed[n].ndim && length; axis++) {
            int64_t reach = (shape[axis] - 1) * strides[axis];
            lowest += reach < 0 ? reach : 0;
            length = shape[axis] ? length + llabs(reach) : 0;
        }
        double all = (double)length * threads;
        double cost = summed[n].is_exclusive ? (all - (double)length) / PLAIN_ELEMENTS : all;
        if (!length || cost > items * (double)summed[n].additions) continue;
        if (all * (double)summed[n].size + (double)size * threads > MOST_BYTES) continue;
        copies->arrays[n].lowest = lowest, copies->arrays[n].length = length, copies->arrays[n].place = size;
        size += whole_lines(length * summed[n].size) + LINE_BYTES;
        chosen |= 1 << n;
    }
    copies->block_size = size;
    if (!chosen || !(copies->blocks = malloc((size_t)(size * threads)))) return in_place;
    for (int thread = 0; thread < threads; thread++) *block_of(copies, thread) = 0;
    return chosen | in_place;
}

/* Of floats it is -0.0 that changes nothing when added. It is left out, since an array's gaps may hold another type,
   whose bits even that could change. Unless the array is exclusive, other launches may be adding to it meanwhile, so
   each change is atomic. That is most of the time, so one takes two 32-bit elements where it can. */
#define DEFINE_SUMS(name, number, bits, nothing)                                                                       \
    static void clear_##name(void *copy, int64_t length) {                                                             \
        for (int64_t n = 0; n < length; n++) ((number *)copy)[n] = nothing;                                            \
    }                                                                                                                  \
    static void add_##name(const mc_copies *copies, int array, void *target, int64_t first, int64_t length) {          \
        union { number value; bits word; } none = {nothing}, sum, old, new;                                            \
        number sums[RUN_ELEMENTS];                                                                                     \
        clear_##name(sums, length);                                                                                    \
        const int is_exclusive = (int)copies->summed[array].is_exclusive;                                              \
        for (int thread = is_exclusive; thread < copies->threads; thread++) {                                          \
            const char *block = block_of(copies, thread);                                                              \
            const number *copy = (const number *)(block + copies->arrays[array].place) + first;                        \
            if (*block) for (int64_t n = 0; n < length; n++) sums[n] += copy[n];                                       \
        }                                                                                                              \
        if (is_exclusive) {                                                                                            \
            for (int64_t n = 0; n < length; n++) {                                                                     \
                bits *element = (bits *)target + first + n;                                                            \
                old.word = *element, sum.value = sums[n], new.value = old.value + sum.value;                           \
                *element = old.word ^ ((old.word ^ new.word) & -(bits)(sum.word != none.word));                        \
            }                                                                                                          \
            return;                                                                                                    \
        }                                                                                                              \
        for (int64_t n = 0; n < length; n++) {                                                                         \
            number *first_of_pair = (number *)target + first + n;                                                      \
            if (sizeof(number) == 4 && n + 1 < length && (uintptr_t)first_of_pair % 8 == 0) {                          \
                union { number values[2]; uint64_t word; } nones = {{nothing, nothing}}, pair;                         \
                pair.values[0] = sums[n], pair.values[1] = sums[n + 1];                                                \
                _Atomic uint64_t *both = (_Atomic uint64_t *)first_of_pair;                                            \
                n++;                                                                                                   \
                if (pair.word == nones.word) continue;                                                                 \
                uint64_t seen = atomic_load_explicit(both, memory_order_relaxed);                                      \
                do {                                                                                                   \
                    pair.word = seen;                                                                                  \
                    for (int half = 0; half < 2; half++) {                                                             \
                        sum.value = sums[n - 1 + half];                                                                \
                        if (sum.word != none.word) pair.values[half] += sum.value;                                     \
                    }                                                                                                  \
                } while (!atomic_compare_exchange_weak(both, &seen, pair.word));                                       \
                continue;                                                                                              \
            }                                                                                                          \
            if (sum.value = sums[n], sum.word == none.word) continue;                                                  \
            _Atomic bits *element = (_Atomic bits *)target + first + n;                                                \
            old.word = atomic_load_explicit(element, memory_order_relaxed);                                            \
            do new.value = old.value + sum.value;                                                                      \
            while (!atomic_compare_exchange_weak(element, &old.word, new.word));                                       \
        }                                                                                                              \
    }

DEFINE_SUMS(uint32, uint32_t, uint32_t, 0)
DEFINE_SUMS(uint64, uint64_t, uint64_t, 0)
DEFINE_SUMS(float32, float, uint32_t, -0.0f)
DEFINE_SUMS(float64, double, uint64_t, -0.0)

static const struct {
    void (*clear)(void *copy, int64_t length);
    void (*add)(const mc_copies *copies, int array, void *target, int64_t first, int64_t length);
} kinds[] = {
    {clear_uint32, add_uint32}, {clear_uint64, add_uint64}, {clear_float32, add_float32}, {clear_float64, add_float64},
};

static int kind_of(const mc_summed *array) { return 2 * (int)array->is_float + (array->size == 8); }

const int64_t *mc_copies_words(mc_copies *copies, int thread) {
    if (!copies->blocks) return copies->words;
    char *block = block_of(copies, thread);
    int64_t *words = (int64_t *)(block + LINE_BYTES);
    if (*block) return words;
    *block = 1;
    memcpy(words, copies->words, (size_t)copies->word_count * 8);
    for (int n = 0; n < MC_MAX_SUMMED; n++) {
        const mc_summed *array = &copies->summed[n];
        if (!copies->arrays[n].length || (array->is_exclusive && !thread)) continue;
        kinds[kind_of(array)].clear(block + copies->arrays[n].place, copies->arrays[n].length);
        words[array->word] = (intptr_t)(block + copies->arrays[n].place - copies->arrays[n].lowest * array->size);
    }
    return words;
}

static void add_stretch(mc_job *job, int64_t task, int thread, void *scratch) {
    const mc_copies *copies = (mc_copies *)job;
    for (int n = 0; n < MC_MAX_SUMMED; n++) {
        const mc_summed *array = &copies->summed[n];
        char *target = (char *)(intptr_t)copies->words[array->word] + copies->arrays[n].lowest * array->size;
        int64_t stop = (task + 1) * TASK_ELEMENTS;
        stop = stop < copies->arrays[n].length ? stop : copies->arrays[n].length;
        for (int64_t first = task * TASK_ELEMENTS; first < stop; first += RUN_ELEMENTS)
            kinds[kind_of(array)].add(copies, n, target, first, stop - first < RUN_ELEMENTS ? stop - first : RUN_ELEMENTS);
    }
}

void mc_copies_finish(mc_copies *copies) {
    if (!copies->blocks) return;
    copies->job = (mc_job){.run = add_stretch, .threads = copies->threads, .most_per_claim = 4, .flags = &copies->never_stops};
    for (int n = 0; n < MC_MAX_SUMMED; n++) {
        int64_t tasks = (copies->arrays[n].length + TASK_ELEMENTS - 1) / TASK_ELEMENTS;
        if (tasks > copies->job.tasks) copies->job.tasks = tasks;
    }
    mc_threads_run(&copies->job); /* it needs no scratch, so it can't fail */
    free(copies->blocks);
}
