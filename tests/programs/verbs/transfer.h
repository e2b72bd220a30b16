/* SPDX-License-Identifier: GPL-2.0 */
/* Moving one message over a connection of any type. */
#ifndef TRANSFER_H
#define TRANSFER_H

#include "cases.h"

/* Odd, and just short of a page's end. */
#define LOCAL_AT	4091
#define REMOTE_AT	8187

#define OPERATIONS	5

extern const struct named_opcode operations[OPERATIONS];

bool takes_receive(enum ibv_wr_opcode opcode);
/* Prepares both ends for moving @length bytes, and returns the request that does it. */
struct work prepare(enum ibv_wr_opcode opcode, uint64_t id, uint32_t offset, uint32_t length);
/* Returns a prepared request with a list of one piece. */
struct work in_one_piece(struct work work, uint32_t length);
void transfer(struct variant v);

#endif
