// SPDX-License-Identifier: GPL-2.0
/* All ranks add up vectors of growing sizes, and each compares the sum with what it should be. */
#include <mpi.h>
#include <stdio.h>

#define MAX_WORDS (1 << 18)

static long mine[MAX_WORDS], sum[MAX_WORDS];

static long word(int rank, int words, int index)
{
	return (index * 31L + words) << rank;
}

int main(int argc, char **argv)
{
	int rank, ranks, length, wrong = 0;
	char host[MPI_MAX_PROCESSOR_NAME];

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Get_processor_name(host, &length);
	for (int words = 1; words <= MAX_WORDS; words *= 8) {
		for (int i = 0; i < words; i++)
			mine[i] = word(rank, words, i);
		MPI_Allreduce(mine, sum, words, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
		for (int i = 0; i < words; i++)
			wrong += sum[i] != word(ranks, words, i) - word(0, words, i);
	}
	printf("rank %d on %s: %d wrong words\n", rank, host, wrong);
	MPI_Finalize();
	return wrong != 0;
}
