// Runs a grid block by block. Where a program has barriers, each item of a block is a fibre.
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "state.h"

using mock::Item;
using mock::Triple;

namespace {

constexpr size_t STACK_BYTES = 1 << 20;  // a work-item may have 512 KiB of local arrays
constexpr int FINISHED = -1;

struct Fibre {
    Item item;
    jmp_buf place;
    bool started = false;
    int line = FINISHED;  // of the barrier that it waits at
};

struct Launch {
    const mock::Kernel &kernel;
    const char *parameters;
    std::vector<Fibre> fibres;
    // Two sets take turns, since an item may reach the next barrier before a slower one has read this one's.
    std::vector<unsigned long long> brought[2];
    int turn = 0;
    size_t running = 0;
    char *stacks = nullptr;
    jmp_buf scheduler, trapped;
};

thread_local Launch *launch;

// `swapcontext` would make a system call each time.
void pause_at(int line) {
    Fibre &fibre = launch->fibres[launch->running];
    fibre.line = line;
    if (!_setjmp(fibre.place)) _longjmp(launch->scheduler, 1);
}

const unsigned long long *meet(int line, unsigned long long value) {
    auto &values = launch->brought[launch->turn];
    values[launch->running] = value;
    pause_at(line);
    return values.data();
}

void trap() { _longjmp(launch->trapped, 1); }

void run_items_for_ever() {
    while (true) {
        launch->kernel.run(launch->parameters, &launch->fibres[launch->running].item);
        pause_at(FINISHED);
    }
}

void resume(size_t index) {
    launch->running = index;
    if (_setjmp(launch->scheduler)) return;
    Fibre &fibre = launch->fibres[launch->running];
    if (fibre.started) _longjmp(fibre.place, 1);
    fibre.started = true;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {launch->stacks + launch->running * STACK_BYTES, 0, STACK_BYTES};
    makecontext(&start, run_items_for_ever, 0);
    setcontext(&start);
}

// Whether the items met at every barrier. They go backwards on every other round, to shake out races.
bool run_block(Triple block) {
    auto &fibres = launch->fibres;
    for (Fibre &fibre : fibres) {
        fibre.item.block = block;
        if (!launch->kernel.meets) launch->kernel.run(launch->parameters, &fibre.item);
    }
    if (!launch->kernel.meets) return true;
    do {
        launch->turn ^= 1;
        for (size_t n = 0; n < fibres.size(); n++) resume(launch->turn ? n : fibres.size() - 1 - n);
        for (Fibre &fibre : fibres)
            if (fibre.line != fibres[0].line) return false;
    } while (fibres[0].line != FINISHED);
    return true;
}

Result run_blocks(Triple grid) {
    if (_setjmp(launch->trapped)) return LAUNCH_FAILED;
    for (unsigned z = 0; z < grid.z; z++)
        for (unsigned y = 0; y < grid.y; y++)
            for (unsigned x = 0; x < grid.x; x++)
                if (!run_block({x, y, z}))
                    return misuse("a kernel", "every item at the same barrier", LAUNCH_FAILED);
    return SUCCESS;
}

}  // namespace

Result run_grid(const mock::Kernel &kernel, const char *parameters, Triple grid, Triple block) {
    Launch own{kernel, parameters};
    launch = &own;
    for (unsigned z = 0; z < block.z; z++)
        for (unsigned y = 0; y < block.y; y++)
            for (unsigned x = 0; x < block.x; x++) own.fibres.push_back({{{x, y, z}, {}, block, grid, meet, trap}});
    if (!kernel.meets) return run_blocks(grid);

    for (auto &values : own.brought) values.resize(own.fibres.size());
    size_t size = own.fibres.size() * STACK_BYTES;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    own.stacks = static_cast<char *>(mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0));
    if (own.stacks == MAP_FAILED) return LAUNCH_FAILED;
    Result result = run_blocks(grid);
    munmap(own.stacks, size);
    return result;
}
