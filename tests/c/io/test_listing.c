/* What paths name, locally and in a store, and local reading and writing. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/math.h"
#include "base/random.h"
#include "fake_store.h"
#include "io/file.h"
#include "io/listing.h"
#include "io/output.h"
#include "io/path.h"

static char folder[PATH_MAX];
static rf_storage *local;
static rf_error error;

static const char *const tree[] = {"s://b/t-2/x.parquet",
                                   "s://b/t/README",
                                   "s://b/t/_SUCCESS",
                                   "s://b/t/_temporary/0/p.parquet",
                                   "s://b/t/a,b.parquet",
                                   "s://b/t/day=1/.p.parquet.crc",
                                   "s://b/t/day=1/000000_0",
                                   "s://b/t/day=1/p.PQ",
                                   "s://b/t/day=2/h=0/p.parquet",
                                   "s://b/t/day=2/p.parquet",
                                   "s://b/t/day=2/p.parquet.bak",
                                   "s://b/t/schema.json",
                                   "s://b/t/x[1]/\xc3\xa9.parquet",
                                   NULL};

static const struct {
    const char *path, *names; /* "@" stands for where the tree is. */
} cases[] = {
    {"@t", "a,b.parquet day=1/000000_0 day=1/p.PQ day=2/h=0/p.parquet day=2/p.parquet "
           "x[1]/\xc3\xa9.parquet"},
    {"@t/day=2/", "h=0/p.parquet p.parquet"},
    {"@t/day=*/", "day=1/000000_0 day=1/p.PQ day=2/h=0/p.parquet day=2/p.parquet"},
    {"@t/day=[!1]", "day=2/h=0/p.parquet day=2/p.parquet"},
    {"@t/*.parquet", "a,b.parquet"},
    {"@t/*/p.parquet", "day=2/p.parquet"},
    {"@t/**/**/p.parquet", "day=2/h=0/p.parquet day=2/p.parquet"},
    {"@t/day=2/**", "h=0/p.parquet p.parquet"},
    {"@t/day=2/*", "h=0/p.parquet p.parquet"},
    {"@t/day=2/*/", "h=0/p.parquet"},
    {"@t/day=2/*.bak", "p.parquet.bak"},
    {"@t/x[1]/?.parquet", "\xc3\xa9.parquet"},
    {"@t/_temporary", "0/p.parquet"},
    {"@t/_t*/0", "_temporary/0/p.parquet"},
    {"@t/a,b.parquet", "a,b.parquet"},
    {"@t/day=2/p.parquet, @t/a,b.parquet,@t/a*,", "a,b.parquet day=2/p.parquet"},
    {"@t/day=2/h=0,@t-2", "t-2/x.parquet t/day=2/h=0/p.parquet"},
    {"@t/nothing", "nothing: no such file"},
    {"@t/*.csv", "no Parquet files match"},
    {"@t/s*", "\"schema.json\" were passed over"},
    {"@t-2,@gone", "gone: no such file"},
};

static void put(const char *path, const char *text)
{
    assert_int_equal(rf_write_whole(local, path, text, strlen(text), &error), RF_OK);
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static int enter_folder(void **state)
{
    (void)state;
    char pattern[] = "/tmp/rowfeed-XXXXXX";
    if (!mkdtemp(pattern) || !realpath(pattern, folder) || chdir(folder) != 0 ||
        rf_storage_open(NULL, 0, &local, &error) != RF_OK)
        return 1;
    for (const char *const *url = tree; *url; url++)
        put(*url + strlen("s://b/"), "PAR1....");
    return 0;
}

static int leave_folder(void **state)
{
    (void)state;
    rf_storage_release(local);
    return chdir("/") || nftw(folder, remove_one, 16, FTW_DEPTH | FTW_PHYS) ||
           rf_live_allocations() != 0;
}

static rf_status list(rf_storage *storage, const char *path, const char *root, rf_listing *listing)
{
    const rf_listing_request request = {
        .paths = &path, .path_count = 1, .kind = &rf_parquet_files, .root = root};
    return rf_list(storage, &request, listing, &error);
}

/* `expected` is the names, or a part of the message. */
static void expect(rf_storage *storage, const char *path, const char *root, const char *expected)
{
    rf_listing listing;
    rf_builder names = {0};
    if (list(storage, path, root, &listing) != RF_OK && !strstr(error.message, expected))
        fail_msg("%s: %s", path, error.message);
    for (size_t i = 0; i < listing.count; i++)
        rf_builder_print(&names, "%s%s", i ? " " : "", listing.entries[i].name);
    if (listing.count > 0)
        assert_string_equal(names.data, expected);
    rf_builder_free(&names);
    rf_listing_free(&listing);
}

static void expect_cases(rf_storage *storage, const char *prefix, const char *root)
{
    for (size_t i = 0; i < RF_COUNT_OF(cases); i++) {
        rf_builder path = {0};
        for (const char *at = cases[i].path; *at; at++)
            rf_builder_add(&path, *at == '@' ? prefix : at, *at == '@' ? strlen(prefix) : 1);
        expect(storage, path.data, root, cases[i].names);
        rf_builder_free(&path);
    }
}

static rf_storage *open_store(fake_store *fake, bool browses)
{
    rf_storage *storage = NULL;
    rf_store store = fake_callbacks(fake);
    store.browse = browses ? store.browse : NULL;
    assert_int_equal(rf_storage_open(&store, 1, &storage, &error), RF_OK);
    return storage;
}

static void paths_mean_the_same_everywhere(void **state)
{
    (void)state;
    char url[PATH_MAX + 16];
    (void)snprintf(url, sizeof url, "file://%s/", folder);
    expect_cases(local, "", NULL);
    expect_cases(local, "./t/..//", NULL);
    expect_cases(local, url, NULL);
    expect_cases(local, "", folder);
    for (int browses = 0; browses < 2; browses++) {
        fake_store fake = {.urls = tree, .size = 8};
        rf_storage *storage = open_store(&fake, browses);
        expect_cases(storage, "s://b/", NULL);
        expect_cases(storage, "", "s://b");
        rf_storage_release(storage);
        assert_int_equal(fake.releases, 1);
    }
    expect(local, "s://b/t", NULL, "needs a store");
    expect(local, "", NULL, "empty");
}

static void a_glob_lists_only_what_can_match(void **state)
{
    (void)state;
    fake_store fake = {.urls = tree, .size = 8};
    rf_storage *storage = open_store(&fake, true);
    expect(storage, "s://b/*-2/*.parquet", NULL, "t-2/x.parquet");
    assert_in_range(fake.listed, 1, 3);
    fake.failure = RF_TRANSIENT;
    fake.failures_left = 1; /* In the middle of a listing. */
    expect(storage, "s://b/t/day=2", NULL, "h=0/p.parquet p.parquet");
    rf_storage_release(storage);
}

static void odd_names_are_judged_by_their_contents(void **state)
{
    (void)state;
    put("odd/000001_0", "");
    put("odd/LICENSE", "PAR1 is mentioned");
    put("odd/a.parquet.gzip", "PAR1");
    put("odd/b.parquet.gz", "\x1f\x8b");
    put("odd/c.csv.gz", "\x1f\x8b");
    put("odd/export", "PAR1");
    put("odd/part-0.c000", "");
    put("odd/part-0.c000x", "");
    put("odd/secret", "PARE");
    put("odd/pointer", "version https://git-lfs.github.com/spec/v1");
    put("odd/todo", "buy milk");
    put("odd/x.c000", "PAR1");
    expect(local, "odd", NULL,
           "000001_0 a.parquet.gzip b.parquet.gz export part-0.c000 pointer secret x.c000");
    assert_int_equal(mkfifo("odd/pipe.parquet", 0600), 0);
    expect(local, "odd", NULL, "not a regular file");
}

static void links_count_once_and_loops_end(void **state)
{
    (void)state;
    put("l/day=1/a.parquet", "PAR1");
    assert_false(symlink("day=1", "l/current") || symlink("day=1/a.parquet", "l/a.parquet") ||
                 symlink(".", "l/self") || symlink("../..", "l/day=1/up") ||
                 symlink("../t-2", "l/other") || symlink("../l", "t-2/back") ||
                 link("l/day=1/a.parquet", "l/hard.parquet"));
    expect(local, "l", NULL, "day=1/a.parquet hard.parquet other/x.parquet");
    expect(local, "l/**/?.parquet", NULL, "day=1/a.parquet other/x.parquet");
    expect(local, "l/current,l/day=1", NULL, "a.parquet");
    expect(local, "l/other/../t/*.parquet", NULL, "a,b.parquet");
    assert_int_equal(symlink("gone", "l/broken.parquet"), 0);
    expect(local, "l", NULL, "broken.parquet: the link leads to no file");
}

static void nothing_outside_the_root_is_reached(void **state)
{
    (void)state;
    assert_false(symlink("../t-2", "t/out") || symlink("../t-2/x.parquet", "t/o.parquet") ||
                 symlink("../gone", "t/void") || symlink("day=2/h=0", "t/in"));
    expect(local, "in", "t", "p.parquet");
    const char *const paths[] = {
        "../t-2",        "day=1/../..",  "/etc", "file:///etc", "s://b/t",    "out",
        "out/x.parquet", "out/nothing",  "void", "void/x",      "o.parquet",  "o*/*",
        "out/*",         "**/x.parquet", ".",    "in,/etc",     "*/../../t-2"};
    for (size_t i = 0; i < RF_COUNT_OF(paths); i++) {
        rf_listing listing;
        assert_int_equal(list(local, paths[i], "t", &listing), RF_DENIED);
        assert_null(strstr(error.message, folder));
    }
}

static void globs_agree_with_fnmatch(void **state)
{
    (void)state;
    static const char *const items[] = {"a", "b", "*", "?", "[ab]", "[!a]", "[a-c]", "[]a]", "-"};
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        char pattern[64] = "", name[8] = "", *end = pattern;
        for (uint64_t i = rf_below(rf_random_next(&seed), 6); i > 0; i--)
            end = stpcpy(end, items[rf_below(rf_random_next(&seed), RF_COUNT_OF(items))]);
        for (uint64_t i = rf_below(rf_random_next(&seed), 6); i > 0; i--)
            name[i - 1] = "aabc]-"[rf_below(rf_random_next(&seed), 6)];
        assert_int_equal(rf_glob_matches(pattern, name), fnmatch(pattern, name, 0) == 0);
    }
    assert_true(rf_glob_matches("a[", "a["));
}

static void urls_lose_their_credentials(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"sftp://me:p@ss@host:22/a@b", "sftp://host:22/a@b"},
        {"s3://KEY:se/cret@bucket/a", "s3://bucket/a"},
        {"hdfs://host:8020/a@b", "hdfs://host:8020/a@b"},
        {"https://host/a.parquet?X-Amz-Signature=1", "https://host/a.parquet"},
        {"abfs://box@account/a?sv=1&sig=2", "abfs://box@account/a"},
        {"s3://bucket/part-?/a=1", "s3://bucket/part-?/a=1"},
    };
    rf_arena arena = {0};
    for (size_t i = 0; i < RF_COUNT_OF(pairs); i++)
        assert_string_equal(rf_public_path(pairs[i][0], &arena), pairs[i][1]);
    rf_arena_free(&arena);
}

static void rewrite(void)
{
    const struct timespec times[] = {{1, 0}, {1, 0}};
    assert_int_equal(utimensat(AT_FDCWD, "f.parquet", times, 0), 0);
}

static void replace_unnoticeably(void)
{
    struct stat info;
    assert_int_equal(stat("f.parquet", &info), 0);
    put("f.parquet", "PAR1yyyy");
    const struct timespec times[] = {info.st_atim, info.st_mtim};
    assert_int_equal(utimensat(AT_FDCWD, "f.parquet", times, 0), 0);
}

static void shorten(void)
{
    assert_int_equal(truncate("f.parquet", 2), 0);
}

static void delete_it(void)
{
    assert_int_equal(unlink("f.parquet"), 0);
}

static void a_changed_file_is_an_error(void **state)
{
    (void)state;
    void (*const changes[])(void) = {rewrite, replace_unnoticeably, shorten, delete_it};
    for (size_t i = 0; i < 2 * RF_COUNT_OF(changes); i++) {
        rf_listing listing;
        rf_io io = {0};
        rf_file file;
        char bytes[5] = "";
        put("f.parquet", "PAR1xxxx");
        assert_int_equal(list(local, "f.parquet", NULL, &listing), RF_OK);
        rf_file_init(&file, local, listing.entries, &io);
        assert_int_equal(chmod("f.parquet", 0600), 0);
        assert_int_equal(file.source.read(&file.source, 2, 4, bytes, &error), RF_OK);
        assert_string_equal(bytes, "R1xx");
        assert_int_equal(io.bytes, 4);
        if (i % 2)
            rf_file_close(&file);
        changes[i / 2]();
        assert_int_not_equal(file.source.read(&file.source, 2, 4, bytes, &error), RF_OK);
        assert_non_null(
            strstr(error.message, changes[i / 2] == delete_it ? "vanished" : "changed"));
        rf_file_close(&file);
        rf_listing_free(&listing);
    }
}

static void outputs_appear_whole_or_not_at_all(void **state)
{
    (void)state;
    static char large[300000];
    for (size_t finishes = 0; finishes < 2; finishes++) {
        rf_output_file *file = NULL;
        rf_listing listing;
        assert_int_equal(rf_output_create(local, "o/p/x.parquet", &file, &error), RF_OK);
        assert_int_equal(rf_output_append(file, "ab", 2, &error), RF_OK);
        assert_int_equal(rf_output_append(file, large, sizeof large, &error), RF_OK);
        assert_int_equal(rf_output_append(file, "c", 1, &error), RF_OK);
        expect(local, "o", NULL, "no Parquet files");
        if (finishes)
            assert_int_equal(rf_output_finish(file, &error), RF_OK);
        rf_output_close(file);
        assert_int_equal(rf_list_folder(local, "o/p", &listing, &error), RF_OK);
        assert_int_equal(listing.count, finishes);
        rf_listing_free(&listing);
    }
    rf_bytes bytes;
    assert_int_equal(rf_read_whole(local, "o/p/x.parquet", 10, &bytes, &error), RF_UNSUPPORTED);
    assert_int_equal(rf_read_whole(local, "o/p/x.parquet", RF_MIB, &bytes, &error), RF_OK);
    assert_string_equal(bytes.data, "ab");
    assert_string_equal(bytes.data + 2 + sizeof large, "c");
    rf_bytes_free(&bytes);
    assert_int_equal(rf_write_whole(local, "o/p/x.parquet/y", "", 0, &error), RF_IO);
    for (int i = 0; i < 2; i++)
        assert_int_equal(rf_remove(local, "o/p/x.parquet", &error), RF_OK);
    assert_int_equal(rf_read_whole(local, "o/p/x.parquet", RF_MIB, &bytes, &error), RF_NOT_FOUND);
}

static void a_failed_upload_is_discarded(void **state)
{
    (void)state;
    fake_store fake = {.urls = tree, .failure = RF_TRANSIENT};
    rf_storage *storage = open_store(&fake, true);
    rf_output_file *file = NULL;
    assert_int_equal(rf_write_whole(storage, "s://b/w", "abc", 3, &error), RF_OK);
    assert_int_equal(rf_output_create(storage, "s://me:secret@b/w", &file, &error), RF_OK);
    assert_int_equal(rf_output_append(file, "d", 1, &error), RF_OK);
    fake.failures_left = 1;
    assert_int_equal(rf_output_finish(file, &error), RF_IO);
    assert_string_equal(error.message, "s://b/w: injected.");
    rf_output_close(file);
    assert_true(fake.kept == 1 && fake.discarded == 1 && fake.uploaded == 4);
    rf_storage_release(storage);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    fake_store fake = {.urls = tree, .size = 8};
    rf_storage *storage = open_store(&fake, true);
    assert_int_equal(symlink("day=2", "t/latest"), 0);
    const char *const paths[] = {"t/**/*.parquet,t/day=1", "s://b/t/day=*/,s://b/t-2"};
    for (size_t i = 0; i < RF_COUNT_OF(paths); i++) {
        rf_status status = RF_NO_MEMORY;
        for (int64_t count = 0; status == RF_NO_MEMORY; count++) {
            rf_listing listing;
            rf_fail_allocation_after(count);
            status = list(storage, paths[i], NULL, &listing);
            rf_fail_allocation_after(-1);
            assert_true(status != RF_OK || listing.count == 6 - i);
            rf_listing_free(&listing);
        }
        assert_int_equal(status, RF_OK);
    }
    rf_storage_release(storage);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(paths_mean_the_same_everywhere),
        IN_FOLDER(a_glob_lists_only_what_can_match),
        IN_FOLDER(odd_names_are_judged_by_their_contents),
        IN_FOLDER(links_count_once_and_loops_end),
        IN_FOLDER(nothing_outside_the_root_is_reached),
        cmocka_unit_test(globs_agree_with_fnmatch),
        cmocka_unit_test(urls_lose_their_credentials),
        IN_FOLDER(a_changed_file_is_an_error),
        IN_FOLDER(outputs_appear_whole_or_not_at_all),
        IN_FOLDER(a_failed_upload_is_discarded),
        IN_FOLDER(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
