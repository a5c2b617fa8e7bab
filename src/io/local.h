/* What listing and reading must agree on about a local file. */
#ifndef RF_IO_LOCAL_H
#define RF_IO_LOCAL_H

#include "base/os.h"

enum { RF_VERSION_SIZE = 17 };

/* Spells the time of the last write. Unlike an inode's number or its time of change, that is the
 * same on every machine that mounts the file, and survives chmod and new hard links. */
static inline void rf_local_version(const struct stat *info, char version[RF_VERSION_SIZE])
{
    uint64_t nanoseconds = rf_os_modified(info);
    for (int i = RF_VERSION_SIZE - 2; i >= 0; i--, nanoseconds >>= 4)
        version[i] = "0123456789abcdef"[nanoseconds & 15];
    version[RF_VERSION_SIZE - 1] = '\0';
}

#endif
