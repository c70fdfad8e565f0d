#include "grid.h"

#include "entry.h"

/* Work is counted in operations of one work-item; a core gets through some tens of them in a nanosecond. */
#define BRIEF_WORK 2e5
#define LEAST_TASK_WORK 5e4
#define MOST_TASK_WORK 4e6
/* A task of this many items stays in the cache between its borders and its interior. */
#define MOST_TASK_ITEMS 32768.0
#define TASKS_PER_THREAD 32
#define LEAST_TASKS_PER_THREAD 4 /* in a slice */
/* Output past this size would only push the input out of the cache. */
#define STREAMING_BYTES 12e6
#define LINE_BYTES 64

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

static int holds(const mc_launch *launch, const mc_box *box) {
    return mc_guard_holds(launch->code->guard, launch->code->guard_steps, launch->words, box->start, box->stop);
}

/* Moves a face of the interior as far towards `limit` as the guard allows. Borders are thin, so look there first. */
static void widen(mc_launch *launch, int64_t *face, int64_t limit) {
    int64_t good = *face, inwards = good > limit ? 1 : -1;
    *face = limit;
    if (good == limit || holds(launch, &launch->interior)) return;
    int64_t bad = limit;
    for (int64_t reach = 1; (good - bad) * inwards > 1; reach = least(2 * reach, INT64_C(1) << 60)) {
        *face = bad + inwards * least(reach, (good - bad) * inwards / 2);
        *(holds(launch, &launch->interior) ? &good : &bad) = *face;
    }
    *face = good;
}

static int find_interior(mc_launch *launch, const int64_t grid[3]) {
    mc_box *box = &launch->interior;
    *box = (mc_box){{0, 0, 0}, {grid[0], grid[1], grid[2]}};
    if (holds(launch, box)) return 1;
    for (int64_t fraction = 2; fraction <= 32; fraction *= 4) {
        for (int axis = 0; axis < 3; axis++) box->stop[axis] = (box->start[axis] = grid[axis] / fraction) + 1;
        if (!holds(launch, box)) continue;
        for (int axis = 2; axis >= 0; axis--) {
            widen(launch, &box->start[axis], 0);
            widen(launch, &box->stop[axis], grid[axis]);
        }
        return 1;
    }
    return 0;
}

/* Starts the core where the main output starts a cache line, so that stores fill whole lines. */
static void align_core(mc_launch *launch, const int64_t grid[3]) {
    const mc_schedule *schedule = &launch->code->schedule;
    double bytes = (double)grid[0] * (double)grid[1] * (double)grid[2] * (double)schedule->output_size;
    if (bytes < STREAMING_BYTES || grid[2] * schedule->output_size < 64 * LINE_BYTES) return;
    const int64_t *array = launch->words + schedule->output_word;
    for (int64_t axis = 0; axis + 1 < schedule->output_ndim; axis++) {
        if (array[1 + schedule->output_ndim + axis] * schedule->output_size % LINE_BYTES) return;
    }
    uint64_t address = (uint64_t)array[0] + (uint64_t)(launch->core.start[2] * schedule->output_size);
    launch->core.start[2] += (int64_t)(-address % LINE_BYTES) / schedule->output_size;
    launch->context.streams = (int32_t)launch->words[MC_DISJOINT_WORD];
}

/* What a thread has of its own. */
typedef struct { const int64_t *words; void *scratch; } own;

static void call(mc_launch *launch, mc_function function, const mc_box *box, own mine) {
    if (mc_has_flag(&launch->job, MC_STOP)) return;
    function(mine.words, box->start, box->stop, &launch->context, mine.scratch);
}

/* The whole steps of `box` that lie within `part`. Returns 0 if there are none. */
static int find_inner(mc_box *inner, const mc_box *box, const mc_box *part, const int64_t step[3]) {
    for (int axis = 0; axis < 3; axis++) {
        inner->start[axis] = most(box->start[axis], part->start[axis]);
        int64_t length = least(box->stop[axis], part->stop[axis]) - inner->start[axis];
        if (length < step[axis]) return 0;
        inner->stop[axis] = inner->start[axis] + length - (step[axis] > 1 ? length % step[axis] : 0);
    }
    return 1;
}

/* Runs all of `outer` but `inner`, which may be NULL. */
static void call_around(mc_launch *launch, mc_function function, const mc_box *outer, const mc_box *inner, own mine) {
    if (!inner) call(launch, function, outer, mine);
    int64_t margin = 0;
    for (int axis = 0; inner && axis < 3; axis++)
        margin |= (inner->start[axis] - outer->start[axis]) | (outer->stop[axis] - inner->stop[axis]);
    if (!margin) return;
    mc_box box = *outer;
    for (int axis = 0; axis < 3; axis++) {
        mc_box before = box, after = box;
        before.stop[axis] = box.start[axis] = inner->start[axis];
        after.start[axis] = box.stop[axis] = inner->stop[axis];
        if (before.start[axis] < before.stop[axis]) call(launch, function, &before, mine);
        if (after.start[axis] < after.stop[axis]) call(launch, function, &after, mine);
    }
}

static void run_task(mc_job *job, int64_t task, int thread, void *scratch) {
    static const int64_t single[3] = {1, 1, 1};
    mc_launch *launch = (mc_launch *)job;
    const mc_code *code = launch->code;
    const int64_t *step = code->schedule.fast_step, *group = code->schedule.general_step;
    own mine = {launch->context.copied ? mc_copies_words(launch->copies, thread) : launch->words, scratch};
    mc_box box, interior, core;
    for (int axis = 2; axis >= 0; axis--) {
        int64_t start = launch->box.start[axis] - launch->shift[axis];
        if (launch->tiles[axis] > 1) {
            start += task % launch->tiles[axis] * launch->tile[axis];
            task /= launch->tiles[axis];
        }
        box.start[axis] = most(start, launch->box.start[axis]);
        box.stop[axis] = least(start + launch->tile[axis], launch->box.stop[axis]);
    }
    /* From the inside out: the core streams the rows into the cache, where the thin parts around it find them. */
    int has_interior = find_inner(&interior, &box, &launch->interior, code->schedule.has_groups ? group : single);
    if (has_interior) {
        int has_core = find_inner(&core, &interior, &launch->core, step);
        if (has_core) call(launch, code->fast, &core, mine);
        call_around(launch, code->edge, &interior, has_core ? &core : NULL, mine);
    }
    call_around(launch, code->general, &box, has_interior ? &interior : NULL, mine);
}

/* Chooses tiles of about `items`, in whole steps, with a corner at the core's. */
static int cut(mc_launch *launch, const int64_t extent[3], const int64_t step[3], double items) {
    int64_t columns = launch->code->schedule.tile_columns;
    items /= (double)step[0] * (double)step[1] * (double)step[2];
    launch->job.tasks = 1;
    for (int axis = 2; axis >= 0; axis--) {
        int64_t available = (extent[axis] + step[axis] - 1) / step[axis];
        int64_t steps = most(1, items < (double)available ? (int64_t)items : available);
        if (axis == 2 && columns && extent[1] > step[1]) steps = least(steps, most(1, columns / step[2]));
        items /= (double)steps;
        int64_t tile = launch->tile[axis] = steps * step[axis];
        int64_t lead = most(0, launch->core.start[axis] - launch->box.start[axis]);
        launch->shift[axis] = tile >= extent[axis] ? 0 : (tile - lead % tile) % tile;
        launch->tiles[axis] = (extent[axis] + launch->shift[axis] + tile - 1) / tile;
        if (mc_mul_overflows(launch->job.tasks, launch->tiles[axis], &launch->job.tasks)) return -1;
    }
    return launch->job.tasks < INT64_C(1) << 62 ? 0 : -1;
}

/* The core moves by whole steps, which keeps its alignment. */
static void keep_to_slice(mc_launch *launch, const mc_box *slice, const int64_t step[3]) {
    launch->box = *slice;
    for (int axis = 0; axis < 3; axis++) {
        int64_t gap = most(0, slice->start[axis] - launch->core.start[axis]);
        launch->core.start[axis] += (gap + step[axis] - 1) / step[axis] * step[axis];
    }
}

int mc_plan(mc_launch *launch, const mc_code *code, const int64_t *words, const mc_box *slice, int threads) {
    const int64_t *grid = words + MC_GRID_WORD;
    const mc_schedule *schedule = &code->schedule;
    const int64_t *step = schedule->fast_step;
    double items = (double)grid[0] * (double)grid[1] * (double)grid[2], cost = (double)schedule->cost;
    /* Field by field, since compilers clear so large a struct with an instruction that is slow to start. */
    launch->context = (mc_context){0};
    launch->code = code;
    launch->words = words;
    launch->copies = NULL;
    for (int axis = 0; axis < 3; axis++) {
        launch->box.start[axis] = launch->shift[axis] = 0;
        launch->box.stop[axis] = launch->tile[axis] = grid[axis];
        launch->tiles[axis] = 1;
    }
    launch->job = (mc_job){.run = run_task, .threads = threads, .tasks = 1, .most_per_claim = 1,
                           .scratch_size = schedule->scratch_size, .flags = &launch->context.flags};
    launch->is_brief = schedule->is_bounded && items * cost < BRIEF_WORK;

    if (!code->fast || !find_interior(launch, grid)) launch->interior = (mc_box){{0}, {0}};
    for (int axis = 0; axis < 3 && schedule->has_groups; axis++) {
        int64_t group = schedule->general_step[axis];
        launch->interior.start[axis] += (group - launch->interior.start[axis] % group) % group;
    }
    launch->core = launch->interior;
    /* A few long work-items spread over more threads in narrow gangs. */
    int is_scarce = !schedule->is_bounded && items < (double)threads * (double)(step[0] * step[1] * step[2]);
    if (is_scarce || launch->core.stop[0] < step[0] || launch->core.stop[2] < step[2] || launch->core.stop[1] < step[1]) {
        launch->core = (mc_box){{0}, {0}};
        step = schedule->general_step;
    } else {
        align_core(launch, grid);
    }
    if (slice) keep_to_slice(launch, slice, step);
    if (launch->is_brief) return 0;

    double share = items / (threads * TASKS_PER_THREAD * (schedule->is_bounded ? 1 : 4));
    if (schedule->is_bounded && share * cost < LEAST_TASK_WORK) share = LEAST_TASK_WORK / cost;
    if (share > MOST_TASK_ITEMS) share = MOST_TASK_ITEMS;
    if (schedule->is_bounded && share * cost > MOST_TASK_WORK) share = MOST_TASK_WORK / cost;
    launch->job.most_per_claim = schedule->is_bounded ? 16 : 1;
    int64_t extent[3];
    for (int axis = 0; axis < 3; axis++) extent[axis] = launch->box.stop[axis] - launch->box.start[axis];
    double fair = (double)extent[0] * (double)extent[1] * (double)extent[2] / (threads * LEAST_TASKS_PER_THREAD);
    return cut(launch, extent, step, slice && threads > 1 && fair < share ? fair : share);
}

int mc_run(mc_launch *launch) {
    const mc_schedule *schedule = &launch->code->schedule;
    const int64_t *words = launch->words, *grid = words + MC_GRID_WORD;
    if (!schedule->summed->additions) return mc_threads_run(&launch->job);
    mc_copies copies;
    if (launch->job.tasks < 2) launch->job.threads = 1;
    launch->copies = &copies;
    launch->context.copied = mc_copies_make(&copies, schedule->summed, words, schedule->word_count,
                                            (double)grid[0] * (double)grid[1] * (double)grid[2], launch->job.threads);
    int status = mc_threads_run(&launch->job);
    if (launch->context.copied) mc_copies_finish(&copies);
    return status;
}
