// Each kernel does the part from `start` to `stop` of the grid's first axis. OpenMP hands out the parts.

#define KERNEL(name, ...) export void name(uniform int start, uniform int stop, __VA_ARGS__)

// An array parameter, followed by its shape.
#define SHAPE3(name) uniform int name##_planes, uniform int name##_rows, uniform int name##_cols
#define IN1(type, name) const uniform type name[], uniform int name##_size
#define IN2(type, name) const uniform type name[], uniform int name##_rows, uniform int name##_cols
#define IN3(type, name) const uniform type name[], SHAPE3(name)
#define IN4(type, name) const uniform type name[], uniform int name##_blocks, SHAPE3(name)
#define OUT1(type, name) uniform type name[], uniform int name##_size
#define OUT2(type, name) uniform type name[], uniform int name##_rows, uniform int name##_cols
#define OUT3(type, name) uniform type name[], SHAPE3(name)

