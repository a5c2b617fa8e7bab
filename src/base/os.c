#include "base/os.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/math.h"

static struct timespec to_timespec(int64_t nanoseconds)
{
    return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

static uint64_t to_nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

#ifdef __APPLE__

#include <sys/mount.h>

void rf_signal_init(pthread_cond_t *signal)
{
    pthread_cond_init(signal, NULL);
}

bool rf_signal_wait(pthread_cond_t *signal, pthread_mutex_t *lock, int64_t deadline)
{
    if (deadline == RF_NO_DEADLINE)
        return pthread_cond_wait(signal, lock) == 0;
    const struct timespec left = to_timespec(rf_max(deadline - rf_now(), 1));
    return pthread_cond_timedwait_relative_np(signal, lock, &left) == 0;
}

/* A lower class of service would confine it to the efficiency cores. */
void rf_os_become_worker(void)
{
    pthread_setname_np("rowfeed");
}

int64_t rf_os_allowed_cores(void)
{
    return rf_max(1, sysconf(_SC_NPROCESSORS_ONLN));
}

void rf_os_prefer_huge_pages(void *memory, size_t size)
{
    (void)memory, (void)size;
}

void rf_os_release_pages(void *memory, size_t size)
{
    madvise(memory, size, MADV_FREE);
}

uint64_t rf_os_modified(const struct stat *info)
{
    return to_nanoseconds(info->st_mtimespec);
}

bool rf_os_keeps_inode_numbers(int descriptor)
{
    struct statfs info;
    return fstatfs(descriptor, &info) != 0 || (info.f_flags & MNT_LOCAL);
}

bool rf_os_is_cached(int descriptor, int64_t offset)
{
    (void)descriptor, (void)offset;
    return false;
}

void rf_os_read_ahead(int descriptor, int64_t offset, int32_t size)
{
    (void)fcntl(descriptor, F_RDADVISE, &(struct radvisory){offset, size});
}

#else

#include <sched.h>
#include <sys/uio.h>
#include <sys/vfs.h>

void rf_signal_init(pthread_cond_t *signal)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(signal, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool rf_signal_wait(pthread_cond_t *signal, pthread_mutex_t *lock, int64_t deadline)
{
    if (deadline == RF_NO_DEADLINE)
        return pthread_cond_wait(signal, lock) == 0;
    const struct timespec until = to_timespec(deadline);
    return pthread_cond_timedwait(signal, lock, &until) == 0;
}

void rf_os_become_worker(void)
{
    pthread_setname_np(pthread_self(), "rowfeed");
    if (sched_getscheduler(0) == SCHED_OTHER)
        (void)sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

int64_t rf_os_allowed_cores(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                       : rf_max(1, sysconf(_SC_NPROCESSORS_ONLN));
}

void rf_os_prefer_huge_pages(void *memory, size_t size)
{
    madvise(memory, size, MADV_HUGEPAGE);
}

void rf_os_release_pages(void *memory, size_t size)
{
    madvise(memory, size, MADV_DONTNEED);
}

uint64_t rf_os_modified(const struct stat *info)
{
    return to_nanoseconds(info->st_mtim);
}

bool rf_os_keeps_inode_numbers(int descriptor)
{
    static const uint32_t fuse = 0x65735546, cifs = 0xff534d42, smb2 = 0xfe534d42;
    struct statfs info;
    if (fstatfs(descriptor, &info) != 0)
        return true;
    const uint32_t type = (uint32_t)info.f_type;
    return type != fuse && type != cifs && type != smb2;
}

bool rf_os_is_cached(int descriptor, int64_t offset)
{
    char byte;
    return preadv2(descriptor, &(struct iovec){&byte, 1}, 1, offset, RWF_NOWAIT) == 1;
}

void rf_os_read_ahead(int descriptor, int64_t offset, int32_t size)
{
    (void)posix_fadvise(descriptor, offset, size, POSIX_FADV_WILLNEED);
}

#endif
