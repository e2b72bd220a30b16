/* SPDX-License-Identifier: GPL-2.0 */
/* Each trial gets its arguments, of which main() has checked the count, and returns if it passed. */
#ifndef TRIALS_H
#define TRIALS_H

long number(const char *text);

void exchange_some(char **args);
void traffic(char **args);
void interrupt_verbs(char **args);
void kill_verbs(char **args);
void fail_verbs(char **args);
void fail_probe(char **args);
void churn(char **args);

void foreign_keys(char **args);
void kernel_key(char **args);
void foreign_queues(char **args);
void foreign_doorbells(char **args);
void scribble(char **args);

void long_transfers(char **args);
void endless_rnr(char **args);
void deregister(char **args);

void many_qps(char **args);
void largest_region(char **args);
void size_limits(char **args);
void count_limit(char **args);
void page_limit(char **args);

#endif
