/* The local file system and a store, seen as the same tree of folders and files. */
#ifndef RF_IO_TREE_H
#define RF_IO_TREE_H

#include "io/storage.h"

typedef enum rf_node_kind {
    RF_NODE_UNSEEN, /* Only its name is known. */
    RF_NODE_MISSING,
    RF_NODE_FILE,
    RF_NODE_FOLDER,
    RF_NODE_SPECIAL,  /* A pipe, socket or device. */
    RF_NODE_DANGLING, /* A link to nothing. */
    RF_NODE_OUTSIDE   /* A link that does not end inside the root. */
} rf_node_kind;

typedef struct rf_node {
    rf_node_kind kind;
    const char *location;
    const char *version;
    int64_t size;
    uint64_t device, inode;
    bool is_link;
    bool via_link;    /* It is a link, or was reached through one. */
    rf_objects below; /* Of a store's folder: everything in it, once that has been listed. */
} rf_node;

typedef struct rf_tree {
    rf_storage *storage;
    const char *root; /* A location with no link in it, or NULL. */
    rf_arena arena;   /* Holds every node's text. */
} rf_tree;

/* How messages spell a location. */
const char *rf_tree_show(const rf_tree *tree, const char *location, rf_arena *arena);

/* Puts that spelling before the message. */
rf_status rf_tree_blame(rf_tree *tree, const char *location, rf_error *error);

/* Finds out what is at a location. Under a root, the location lies in the root. */
rf_status rf_tree_probe(rf_tree *tree, const char *location, rf_node *node, rf_error *error);

/* What a folder holds, in a fixed order. The caller frees `*children`, also after a failure. */
rf_status rf_tree_children(rf_tree *tree, rf_node *folder, rf_node **children, size_t *count,
                           rf_error *error);

/* Fills in a child that is RF_NODE_UNSEEN. */
rf_status rf_tree_examine(rf_tree *tree, rf_node *node, rf_error *error);

/* Lists all that is below a store's folder at once, which beats a request for each folder. */
rf_status rf_tree_load(rf_tree *tree, rf_node *folder, rf_error *error);

#endif
