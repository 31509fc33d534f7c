/* The protocol of store.c, and its client's side.
 *
 * A request and its reply are one small message each. A short value travels inside them. For a longer one the
 * client opens its own buffer as a region, and the server reads or writes that. So the server decides when
 * bytes move, and no client can reach the server's memory. */
#pragma once

#include <string.h>

#include "example.h"

enum { TAG_REQUEST = 1, TAG_REPLY, NAME_SIZE = 32, SHORT_VALUE = 64, LONGEST_VALUE = 4 << 20 };
enum { STORE_SET, STORE_GET };
enum { STORE_DONE, STORE_ABSENT, STORE_BUSY, STORE_REFUSED, STORE_FAILED };

struct request {
    uint32_t action;
    uint32_t length; /* of the value, or of the room for it */
    uint64_t key;    /* of the client's region */
    char name[NAME_SIZE];
    char value[SHORT_VALUE];
};

struct reply {
    uint32_t outcome;
    uint32_t length;
    char value[SHORT_VALUE];
};

/* Sets `name` to the value, or gets at most `length` bytes of it. */
static inline struct reply call_store(weir_worker* worker, weir_peer server, uint32_t action,
                                      const char* name, void* value, uint32_t length) {
    struct request request = {.action = action, .length = length};
    struct reply reply;
    weir_region* region = NULL;
    if (strlen(name) >= NAME_SIZE) errx(2, "a name has at most %d bytes", NAME_SIZE - 1);
    memcpy(request.name, name, strlen(name));
    if (length > SHORT_VALUE) {
        check(weir_region_open(worker, value, length,
                               action == STORE_SET ? WEIR_ACCESS_READ : WEIR_ACCESS_WRITE, NULL, &region));
        check(weir_region_key(region, &request.key));
    } else if (action == STORE_SET) {
        memcpy(request.value, value, length);
    }
    check(weir_receive(worker, server, TAG_REPLY, &reply, sizeof reply, NULL,
                       WEIR_OPTIONS(.timeout_ms = PATIENCE_MS)));
    check(weir_send(worker, server, TAG_REQUEST, &request, sizeof request, NULL,
                    WEIR_OPTIONS(.flags = WEIR_INJECT | WEIR_QUIET)));
    next_success(worker);
    check(weir_region_close(region));
    if (reply.outcome == STORE_DONE && reply.length > length)
        errx(1, "the server sent more than was asked for");
    if (action == STORE_GET && reply.outcome == STORE_DONE && reply.length <= SHORT_VALUE)
        memcpy(value, reply.value, reply.length);
    return reply;
}
