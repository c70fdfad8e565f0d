#define _GNU_SOURCE
#include "system.h"

#include <stdio.h>
#include <stdlib.h>

enum { STACK_BYTES = 8 << 20 };

#ifdef _WIN32
#include <process.h>
#include <windows.h>

static SRWLOCK lock = SRWLOCK_INIT;
static CONDITION_VARIABLE wake = CONDITION_VARIABLE_INIT;
static double tick_ns;

void mc_system_init(void) {
    LARGE_INTEGER frequency;
    QueryPerformanceFrequency(&frequency);
    tick_ns = 1e9 / (double)frequency.QuadPart;
}

int64_t mc_now(void) {
    LARGE_INTEGER ticks;
    QueryPerformanceCounter(&ticks);
    return (int64_t)((double)ticks.QuadPart * tick_ns);
}

void mc_yield(void) { SwitchToThread(); }
void mc_nap(long nanoseconds) { Sleep((DWORD)(nanoseconds + 999999) / 1000000); }
void mc_in_forked_child(void (*function)(void)) {}
void mc_lock(void) { AcquireSRWLockExclusive(&lock); }
void mc_unlock(void) { ReleaseSRWLockExclusive(&lock); }
void mc_sleep(void) { SleepConditionVariableSRW(&wake, &lock, INFINITE, 0); }
void mc_wake_all(void) { WakeAllConditionVariable(&wake); }

int mc_start_thread(void *(*function)(void *), void *argument) {
    uintptr_t thread = _beginthreadex(NULL, STACK_BYTES, (unsigned (*)(void *))(void (*)(void))function, argument,
                                      STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread && CloseHandle((HANDLE)thread);
}

#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

static pthread_mutex_t lock;
static pthread_cond_t wake;

static void renew_lock(void) {
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&wake, NULL);
}

void mc_system_init(void) {
    renew_lock();
    mc_in_forked_child(renew_lock);
}

int64_t mc_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

void mc_yield(void) { sched_yield(); }
void mc_nap(long nanoseconds) { nanosleep(&(struct timespec){0, nanoseconds}, NULL); }
void mc_in_forked_child(void (*function)(void)) { pthread_atfork(NULL, NULL, function); }
void mc_lock(void) { pthread_mutex_lock(&lock); }
void mc_unlock(void) { pthread_mutex_unlock(&lock); }
void mc_sleep(void) { pthread_cond_wait(&wake, &lock); }
void mc_wake_all(void) { pthread_cond_broadcast(&wake); }

int mc_start_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all, outer;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &outer);
    int failure = pthread_create(&thread, &attributes, function, argument);
    pthread_sigmask(SIG_SETMASK, &outer, NULL);
    pthread_attr_destroy(&attributes);
    return !failure;
}
#endif

#ifdef __GLIBC__
/* glibc lets a handler call `exit`, and goes on with the other handlers. */
static void fail(int status, void *unused) {
    if (!(status & 0xff)) exit(1);
}

void mc_fail_at_exit(void) { on_exit(fail, NULL); }

#else
/* Nothing here tells the status, so 1 replaces any. */
static void fail(void) {
    fflush(NULL);
    _Exit(1);
}

void mc_fail_at_exit(void) { atexit(fail); }
#endif
