/* A dictionary that stays in its file, and is read a part at a time.
 *
 * Writers put measurements in dictionaries too, where nearly every value is new. Entries are in the
 * order of their first use, so a run of rows needs a run of entries and a few strays. Such bytes do
 * not compress, so they usually lie in the file as they are. A reader that cannot keep thousands of
 * these dictionaries between windows need not then load each one again and again. */
#ifndef RF_PARQUET_DICTIONARY_PARTS_H
#define RF_PARQUET_DICTIONARY_PARTS_H

#include "parquet/decoder.h"
#include "parquet/page_input.h"

/* All zeros is a dictionary that cannot be read in parts. */
typedef struct rf_dictionary_parts {
    uint32_t count;
    int64_t width;
    int64_t offset;        /* In the file: of the first entry, or of the tag before it. */
    bool tagged;           /* Snappy's literals, each after its tag. */
    int64_t reads;         /* Made so far. */
    rf_input_file *source; /* Set by the reader for each call. */
    rf_dictionary *own;    /* Gets all the entries once that is cheaper. */
} rf_dictionary_parts;

/* False where the footer alone rules it out. */
bool rf_dictionary_parts_possible(const rf_chunk *chunk, const rf_input_file *source);

/* Finds out whether the chunk's dictionary, whose header this is, can be read in parts. */
rf_status rf_dictionary_parts_probe(rf_dictionary_parts *parts, rf_page_input *input,
                                    const rf_page_header *header, rf_error *error);

/* Writes the entries that the next `*count` indices name, and moves `*out` on. It stops early,
 * with the rest in `*count`, if it has loaded the whole dictionary. */
rf_status rf_dictionary_parts_look_up(rf_dictionary_parts *parts, rf_hybrid *indices,
                                      int64_t *count, uint8_t **out, rf_error *error);

#endif
