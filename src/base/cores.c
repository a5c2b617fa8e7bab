/* What this process may use of its machine: cores, and a cgroup's limits. */
#include "base/cores.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/math.h"
#include "base/os.h"
#include "base/threads.h"

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    const int size = snprintf(path, sizeof path, "%s/%s", folder, name);
    return size < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* Up to two numbers from a file's first line; what is not a number is 0. */
static void read_numbers(const char *folder, const char *name, int64_t *first, int64_t *second)
{
    char line[64];
    FILE *file = open_in(folder, name);
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        char *rest;
        *first = strtoll(line, &rest, 10);
        if (second)
            *second = strtoll(rest, NULL, 10);
    }
    (void)fclose(file);
}

/* One cgroup's limit, or INT64_MAX. */
typedef int64_t (*limit_reader)(const char *folder);

static int64_t cpu_limit(const char *folder)
{
    int64_t quota = 0, period = 0;
    read_numbers(folder, "cpu.max", &quota, &period);
    if (period == 0) { /* Version 1. */
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    }
    return quota > 0 && period > 0 ? rf_ceil_div(quota, period) : INT64_MAX;
}

static int64_t memory_limit(const char *folder)
{
    int64_t bytes = 0;
    read_numbers(folder, "memory.max", &bytes, NULL);
    read_numbers(folder, "memory.limit_in_bytes", &bytes, NULL); /* Version 1. */
    return bytes > 0 ? bytes : INT64_MAX;
}

/* The least from `cgroup` up. A container may see only the top of its own path. */
static int64_t least_above(const char *root, const char *hierarchy, const char *cgroup,
                           limit_reader limit)
{
    char folder[PATH_MAX];
    const int size =
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, hierarchy, cgroup);
    if (size >= (int)sizeof folder)
        return INT64_MAX;
    const char *top = folder + size - strlen(cgroup);
    int64_t least = limit(folder);
    for (char *slash; (slash = strrchr(top, '/'));) {
        *slash = '\0';
        least = rf_min(least, limit(folder));
    }
    return least;
}

static bool lists(char *names, const char *wanted)
{
    for (const char *name; (name = strsep(&names, ","));)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

/* Version 2 has one hierarchy, and version 1 one for each controller. */
static int64_t least_limit(const char *root, const char *controller, limit_reader limit)
{
    int64_t least =
        rf_min(least_above(root, "", "", limit), least_above(root, controller, "", limit));
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return least;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) { /* "id:controllers:path" */
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *cgroup = strsep(&rest, "\n");
        if (cgroup && !*controllers)
            least = rf_min(least, least_above(root, "", cgroup, limit));
        else if (cgroup && lists(controllers, controller))
            least = rf_min(least, least_above(root, controller, cgroup, limit));
    }
    (void)fclose(file);
    return least;
}

int64_t rf_cpu_quota(const char *root)
{
    return least_limit(root, "cpu", cpu_limit);
}

int64_t rf_memory_limit(const char *root)
{
    return least_limit(root, "memory", memory_limit);
}

/* 0 unless the variable starts with a positive number. */
static int64_t count_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? rf_clamp(strtoll(text, NULL, 10), 0, INT32_MAX) : 0;
}

/* What srun or mpirun started on this machine. */
static int64_t local_tasks(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                                            "SLURM_STEP_TASKS_PER_NODE"};
    for (size_t i = 0; i < RF_COUNT_OF(variables); i++) {
        const int64_t count = count_in(variables[i]);
        if (count > 0)
            return count;
    }
    return 1;
}

static bool launcher_binds_tasks(void)
{
    const char *slurm = getenv("SLURM_CPU_BIND");
    return (slurm && !strstr(slurm, "none")) || getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
}

int rf_share_cores(int64_t online, int64_t allowed, int64_t quota)
{
    const int64_t tasks = local_tasks(), local_world = count_in("LOCAL_WORLD_SIZE");
    int64_t ranks = local_world > 0 ? local_world : tasks;
    if (local_world > 0 && getenv("TORCHELASTIC_RUN_ID"))
        ranks *= tasks; /* Each task is a torchrun, which counts only its own ranks. */
    /* A task with cores of its own shares them only among the ranks that it started. */
    const bool bound = launcher_binds_tasks() && allowed <= online / tasks;
    const int64_t sharers = bound ? rf_ceil_div(ranks, tasks) : ranks;
    return (int)rf_clamp(rf_min(allowed / sharers, quota / ranks), 1, RF_MAX_THREADS);
}

int rf_thread_count(int requested)
{
    if (requested > 0)
        return (int)rf_min(requested, RF_MAX_THREADS);
    static _Atomic int64_t online, quota;
    if (online == 0) {
        quota = rf_cpu_quota("");
        online = rf_max(1, sysconf(_SC_NPROCESSORS_ONLN));
    }
    return rf_share_cores(online, rf_os_allowed_cores(), quota);
}
