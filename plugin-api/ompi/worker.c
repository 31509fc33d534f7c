#include "worker.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// At MAX_OPERATIONS, those under way may all be waiting for the one that cannot be posted.
static const double seconds_at_the_limit = 10;

weir_worker* worker;
int calls_under_way;
struct worker_lock worker_lock;
static weir_context* context;
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int contenders;

static bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

bool open_worker(void) {
    worker_lock.first_thread = __builtin_thread_pointer();
    worker_lock.is_shared = !membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    const weir_worker_options options = {.size = sizeof options,
                                         .flags = WEIR_WORKER_LOSSES | WEIR_WORKER_STRICT};
    if (weir_context_open(NULL, &context) == WEIR_OK &&
        weir_worker_open(context, &options, &worker) == WEIR_OK)
        return true;
    fprintf(stderr, "weir: %s\n", weir_last_error());
    close_worker(false);
    return false;
}

// Nothing makes the ranks of a session end together, so this waits for sends whose requests were freed. A
// peer that closes too declines them, as it would any that the program never meant it to receive.
void close_worker(bool may_lose_peers) {
    if (calls_under_way > 0) return;  // the interrupted call may have left it in any state
    const weir_status status = weir_worker_close(worker, WEIR_FOREVER);
    worker = NULL;
    if (status != WEIR_OK && status != WEIR_ERR_PEER_CLOSED && !may_lose_peers)
        end_job("%s", weir_last_error());
    weir_context_close(context);
    context = NULL;
}

static void on_mutex_taken(void) {
    if (!worker_lock.is_shared) {
        __atomic_store_n(&worker_lock.is_shared, true, __ATOMIC_SEQ_CST);
        if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
            end_job("a second thread cannot call MPI, since the kernel now refuses membarrier");
        while (__atomic_load_n(&worker_lock.first_depth, __ATOMIC_ACQUIRE) > 0) sched_yield();
    }
    ++worker_lock.mutex_depth;
}

void lock_among_threads(void) {
    if (pthread_mutex_trylock(&mutex) != 0) {
        __atomic_add_fetch(&contenders, 1, __ATOMIC_RELAXED);
        pthread_mutex_lock(&mutex);
        __atomic_sub_fetch(&contenders, 1, __ATOMIC_RELAXED);
    }
    on_mutex_taken();
}

// A thread that polls would always take the mutex again before one that sleeps on it has woken.
bool try_lock_among_threads(void) {
    if (__atomic_load_n(&contenders, __ATOMIC_RELAXED) == 0 && pthread_mutex_trylock(&mutex) == 0)
        return on_mutex_taken(), true;
    sched_yield();
    return false;
}

void unlock_among_threads(void) {
    --worker_lock.mutex_depth;
    pthread_mutex_unlock(&mutex);
}

void await_room(weir_status refusal, double* since) {
    if (refusal != WEIR_AGAIN) {
        if (*since == 0) *since = seconds();
        if (refusal != WEIR_ERR_LIMIT || seconds() - *since > seconds_at_the_limit)
            end_job("%s", weir_last_error());
    }
    opal_progress();
}

void end_job(const char* format, ...) {
    char cause[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fprintf(stderr, "weir: rank %u: %s\n", OPAL_PROC_MY_NAME.vpid, cause);
    ompi_mpi_abort(NULL, 1);
    __builtin_trap();
}

double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
