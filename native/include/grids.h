/* Fits a grid of work-items to a GPU's groups, and splits it into launches. Axis 2 is the native x. */
#ifndef MANYCORE_GRIDS_H
#define MANYCORE_GRIDS_H

#include <stdint.h>

enum { MC_FEWEST_ITEMS = 64 }; /* a smaller group would leave a GPU's warps, or a CPU's vectors, part empty */

static inline int64_t mc_min(int64_t a, int64_t b) { return a < b ? a : b; }

static inline double mc_items_in(const int64_t grid[3]) { return (double)grid[0] * (double)grid[1] * (double)grid[2]; }

/* Chooses a group of at most `items` work-items and at most `shape`, for a kernel that takes any. It is `width` wide
   where the grid has rows enough to fill it, else wider. A small grid is spread over all compute units. */
static inline void mc_pick_group(const int64_t grid[3], int64_t items, const int64_t shape[3], int64_t width,
                                 int64_t compute_units, int64_t group[3]) {
    while (items > MC_FEWEST_ITEMS && mc_items_in(grid) < 2.0 * (double)(compute_units * items)) items /= 2;
    int64_t x = mc_min(shape[2], mc_min(width, items));
    group[1] = mc_min(shape[1], items / x);
    group[0] = mc_min(shape[0], items / (x * group[1]));
    int64_t room = items / (group[0] * group[1]);
    group[2] = mc_min(shape[2], room > width ? room / width * width : room);
}

/* Gives the groups on each axis of the launch that starts at `origin`. The first launch starts at zeros. */
static inline void mc_count_groups(const int64_t grid[3], const int64_t group[3], const int64_t most_groups[3],
                                   const int64_t origin[3], int64_t counts[3]) {
    for (int axis = 0; axis < 3; axis++)
        counts[axis] = mc_min(most_groups[axis], (grid[axis] - origin[axis] + group[axis] - 1) / group[axis]);
}

/* Moves `origin` on from a launch of `counts` groups. Gives 0 if that was the last. */
static inline int mc_next_origin(const int64_t grid[3], const int64_t group[3], const int64_t counts[3],
                                 int64_t origin[3]) {
    for (int axis = 2; axis >= 0; axis--) {
        origin[axis] += counts[axis] * group[axis];
        if (origin[axis] < grid[axis]) return 1;
        origin[axis] = 0;
    }
    return 0;
}

#endif
