// SPDX-License-Identifier: GPL-2.0
/* Two ranks swap messages of growing sizes, and each compares what it received. */
#include <mpi.h>
#include <stdio.h>

#define MAX_WORDS (1 << 18)

static int sent[MAX_WORDS], received[MAX_WORDS];

static int word(int rank, int words, int index)
{
	return (index * 31 + words) * 2 + rank;
}

int main(int argc, char **argv)
{
	int rank, length, wrong = 0;
	char host[MPI_MAX_PROCESSOR_NAME];

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Get_processor_name(host, &length);
	for (int words = 1; words <= MAX_WORDS; words *= 4) {
		for (int i = 0; i < words; i++)
			sent[i] = word(rank, words, i);
		MPI_Sendrecv(sent, words, MPI_INT, !rank, 0, received, words, MPI_INT, !rank, 0,
			     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		for (int i = 0; i < words; i++)
			wrong += received[i] != word(!rank, words, i);
	}
	printf("rank %d on %s: %d wrong words\n", rank, host, wrong);
	MPI_Finalize();
	return wrong != 0;
}
