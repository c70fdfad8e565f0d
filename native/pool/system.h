/* All that the pool asks of the operating system and of the processor. */
#ifndef MANYCORE_SYSTEM_H
#define MANYCORE_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

int64_t mc_now(void); /* in nanoseconds */
void mc_yield(void);
void mc_nap(long nanoseconds); /* less than a second */
void mc_in_forked_child(void (*function)(void));

/* The thread is detached, and takes no signals. Gives 0 if it can't be started. */
int mc_start_thread(void *(*function)(void *), void *argument);

/* The one lock and condition on which workers sleep. A forked child gets new ones. */
void mc_system_init(void);
void mc_lock(void);
void mc_unlock(void);
void mc_sleep(void);
void mc_wake_all(void);

/* Makes the exit status 1 where it would be 0. */
void mc_fail_at_exit(void);

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
enum { IEEE_MODE = 0x1f80, FLUSH_BITS = 0x8040 };
static inline uint64_t float_mode(void) { return _mm_getcsr(); }
static inline void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
static inline void relax(void) { _mm_pause(); }
#elif defined(__aarch64__)
enum { IEEE_MODE = 0, FLUSH_BITS = 1 << 24 };
static inline uint64_t float_mode(void) { uint64_t mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); return mode; }
static inline void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
static inline void relax(void) { __asm__ volatile("yield"); }
#else
#error "manycore runs on x86-64, and on AArch64 with GCC or Clang"
#endif

#endif
