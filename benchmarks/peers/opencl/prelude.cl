// The runner defines INDEX (size_t or int) and WIDTH (empty, or an attribute that sets the vector width).
// Axis 0 is the last axis of the grid.

#define KERNEL kernel WIDTH void
#define GROUP_KERNEL(x, y) kernel WIDTH __attribute__((reqd_work_group_size(x, y, 1))) void

// An array parameter, followed by its shape.
#define IN1(type, name) global const type *restrict name, int name##_size
#define IN2(type, name) global const type *restrict name, int name##_rows, int name##_cols
#define OUT1(type, name) global type *restrict name, int name##_size
#define OUT2(type, name) global type *restrict name, int name##_rows, int name##_cols

#define TILE 16
#define BLOCK 256

