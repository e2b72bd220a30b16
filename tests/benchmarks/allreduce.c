// SPDX-License-Identifier: GPL-2.0
/* Prints how many sums of 8 bytes, and of 1 MiB, the ranks make in a second. */
#include <mpi.h>
#include <stdio.h>

#define LARGE_WORDS	((1 << 20) / sizeof(long))
#define MIN_SECONDS	0.5

static long mine[LARGE_WORDS], sum[LARGE_WORDS];
static int rank, ranks;

static void expect(int index, long addend)
{
	if (sum[index] == addend * ranks + ranks * (ranks - 1) / 2)
		return;
	fprintf(stderr, "word %d of a sum is wrong\n", index);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Each sum has a last word of its own. Checking all others would take longer than adding them. */
static double time_sums(int words, long count)
{
	double seconds;

	for (int i = 0; i < words; i++)
		mine[i] = i * count + rank;
	MPI_Barrier(MPI_COMM_WORLD);
	seconds = -MPI_Wtime();
	for (long i = 0; i < count; i++) {
		mine[words - 1] = count + i + rank;
		MPI_Allreduce(mine, sum, words, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
		expect(words - 1, count + i);
	}
	seconds += MPI_Wtime();
	for (int i = 0; i < words - 1; i++)
		expect(i, i * count);
	MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	return seconds;
}

static void measure(const char *name, int words)
{
	long count = 1;
	double seconds;

	/* The first sum also connects the ranks, and registers their buffers. */
	time_sums(words, count);
	do {
		count *= 2;
		seconds = time_sums(words, count);
	} while (seconds < MIN_SECONDS);
	if (!rank)
		printf("= %s %f\n", name, count / seconds);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	measure("small", 1);
	measure("large", LARGE_WORDS);
	MPI_Finalize();
}
