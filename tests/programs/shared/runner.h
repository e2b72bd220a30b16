/* SPDX-License-Identifier: GPL-2.0 */
/* Cases that each have a process of their own, and are reported in TAP. */
#ifndef RUNNER_H
#define RUNNER_H

/*
 * Calls @all_cases, and returns an exit status. Those cases run whose name matches the shell's
 * @pattern, and not @exception, which may be an extended one.
 */
int run_cases(void (*all_cases)(void), const char *pattern, const char *exception);
void run_case(const char *name, void (*body)(int variant), int variant);
void skip_case(const char *name, const char *why);

#endif
