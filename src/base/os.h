/* All that differs between Linux and macOS. The rest of the engine keeps to what both have. */
#ifndef RF_BASE_OS_H
#define RF_BASE_OS_H

#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <wctype.h>

#ifdef __APPLE__
#include <xlocale.h> /* It adds the *_l functions to the headers before it. */
#define RF_UTF8_LOCALE "en_US.UTF-8"
#else
#define RF_UTF8_LOCALE "C.UTF-8"
#endif

/* ---- Threads ---- */

#define RF_NO_DEADLINE INT64_MAX

/* A condition whose deadlines are rf_now() times. Waiting gives false once the deadline passed. */
void rf_signal_init(pthread_cond_t *signal);
bool rf_signal_wait(pthread_cond_t *signal, pthread_mutex_t *lock, int64_t deadline);

/* Names this thread, and keeps it from taking the core of the trainer that wakes it. */
void rf_os_become_worker(void);

/* The cores that this process may run on. */
int64_t rf_os_allowed_cores(void);

/* ---- Memory. These only give advice. ---- */

void rf_os_prefer_huge_pages(void *memory, size_t size);
/* The memory stays mapped, and its contents are lost. */
void rf_os_release_pages(void *memory, size_t size);

/* ---- Files ---- */

/* The time of the last write, in nanoseconds. */
uint64_t rf_os_modified(const struct stat *info);

/* Network and FUSE mounts may number a file anew once the kernel has forgotten it. */
bool rf_os_keeps_inode_numbers(int descriptor);

/* Whether a byte is known to be in the page cache. */
bool rf_os_is_cached(int descriptor, int64_t offset);
/* Starts reading bytes into the page cache. */
void rf_os_read_ahead(int descriptor, int64_t offset, int32_t size);

#endif
