// SPDX-License-Identifier: GPL-2.0
/* Each rank writes to the next one's memory, reads that back, and adds to a counter of rank 0. */
#include <mpi.h>
#include <stdio.h>

#define WORDS (1 << 15)

/* The window's last word is the counter. */
static long exposed[WORDS + 1], mine[WORDS], back[WORDS];

static long word(int rank, int index)
{
	return (index * 31L + 1) << rank;
}

int main(int argc, char **argv)
{
	int rank, ranks, next, length, wrong = 0;
	char host[MPI_MAX_PROCESSOR_NAME];
	const long one = 1;
	MPI_Win window;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Get_processor_name(host, &length);
	next = (rank + 1) % ranks;
	for (int i = 0; i < WORDS; i++)
		mine[i] = word(next, i);

	MPI_Win_create(exposed, sizeof(exposed), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD,
		       &window);
	MPI_Win_fence(0, window);
	MPI_Put(mine, WORDS, MPI_LONG, next, 0, WORDS, MPI_LONG, window);
	MPI_Accumulate(&one, 1, MPI_LONG, 0, WORDS, 1, MPI_LONG, MPI_SUM, window);
	MPI_Win_fence(0, window);
	MPI_Get(back, WORDS, MPI_LONG, next, 0, WORDS, MPI_LONG, window);
	MPI_Win_fence(0, window);
	MPI_Win_free(&window);

	for (int i = 0; i < WORDS; i++)
		wrong += (exposed[i] != word(rank, i)) + (back[i] != mine[i]);
	wrong += exposed[WORDS] != (rank ? 0 : ranks);
	printf("rank %d on %s: %d wrong words\n", rank, host, wrong);
	MPI_Finalize();
	return wrong != 0;
}
