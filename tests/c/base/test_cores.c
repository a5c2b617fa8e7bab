/* Default threads under launchers and CPU quotas. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cores.h"

/* On a machine of 256 cores. `variables` is "NAME=value" with spaces between. */
static int share(int64_t allowed, int64_t quota, const char *variables)
{
    char text[256], *rest = text;
    (void)snprintf(text, sizeof text, "%s", variables);
    clearenv();
    for (char *value; (value = strsep(&rest, " ")) && *value;) {
        const char *name = strsep(&value, "=");
        setenv(name, value, 1);
    }
    return rf_share_cores(256, allowed, quota);
}

#define BOUND "SLURM_CPU_BIND=quiet,mask_cpu:0xFF SLURM_STEP_TASKS_PER_NODE="
#define TORCHRUN " TORCHELASTIC_RUN_ID=a LOCAL_WORLD_SIZE="

static void ranks_share_the_cores_that_they_have_in_common(void **state)
{
    (void)state;
    const int64_t none = INT64_MAX;
    assert_int_equal(share(32, none, ""), 32);
    assert_int_equal(share(32, none, "LOCAL_WORLD_SIZE=8"), 4);
    assert_int_equal(share(32, none, BOUND "8(x2)"), 32);
    assert_int_equal(share(32, none, BOUND "8 LOCAL_WORLD_SIZE=8"), 32);
    assert_int_equal(share(256, none, BOUND "8"), 32);
    assert_int_equal(share(32, none, BOUND "1" TORCHRUN "8"), 4);
    assert_int_equal(share(32, none, BOUND "2" TORCHRUN "4"), 8);
    assert_int_equal(share(32, none, "SLURM_CPU_BIND=quiet,none SLURM_STEP_TASKS_PER_NODE=8"), 4);
    assert_int_equal(share(32, none, "OMPI_COMM_WORLD_LOCAL_SIZE=1" TORCHRUN "8"), 4);
    assert_int_equal(share(256, none, "MPI_LOCALNRANKS=4"), 64);
    assert_int_equal(share(256, 16, "LOCAL_WORLD_SIZE=8"), 2);
    assert_int_equal(share(2, none, "LOCAL_WORLD_SIZE=8"), 1);
}

static void put(const char *root, const char *name, const char *text)
{
    char path[256];
    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static void the_least_quota_above_the_process_counts(void **state)
{
    (void)state;
    char root[] = "/tmp/rowfeed-cores-XXXXXX";
    assert_non_null(mkdtemp(root));
    assert_int_equal(rf_cpu_quota(root), INT64_MAX);
    put(root, "sys/fs/cgroup/cpu.max", "1600000 100000\n");
    assert_int_equal(rf_cpu_quota(root), 16);
    put(root, "sys/fs/cgroup/other/cpu.max", "100000 100000\n");
    put(root, "sys/fs/cgroup/job/cpu.max", "750000 100000\n");
    put(root, "sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    put(root, "proc/self/cgroup", "0::/job/step\n");
    assert_int_equal(rf_cpu_quota(root), 8);
    put(root, "sys/fs/cgroup/job/memory.max", "4096\n");
    put(root, "sys/fs/cgroup/job/step/memory.max", "max\n");
    assert_int_equal(rf_memory_limit(root), 4096);
    put(root, "sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "300000\n");
    put(root, "sys/fs/cgroup/cpu/old/cpu.cfs_period_us", "100000\n");
    put(root, "proc/self/cgroup", "3:cpuset:/old\nnonsense\n");
    assert_int_equal(rf_cpu_quota(root), 16);
    put(root, "proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/old\n");
    assert_int_equal(rf_cpu_quota(root), 3);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_share_the_cores_that_they_have_in_common),
        cmocka_unit_test(the_least_quota_above_the_process_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
