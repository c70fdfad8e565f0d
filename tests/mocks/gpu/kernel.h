// What the mock driver and a program that was compiled for the host know of each other.
#pragma once

namespace mock {

struct Triple { unsigned x, y, z; };

struct Item {
    Triple thread, block, block_size, grid_size;
    // Waits for the whole block, and gives what each of its items brought, by linear index.
    const unsigned long long *(*meet)(int line, unsigned long long value);
    void (*trap)();
};

struct Kernel {
    const char *symbol;  // null at the end of a program's table
    void (*run)(const char *parameters, const Item *item);
    unsigned count;
    const unsigned *offsets, *sizes;  // `offsets[count]` is the size of the whole buffer
    unsigned most_threads;
    bool meets;
};

}  // namespace mock
