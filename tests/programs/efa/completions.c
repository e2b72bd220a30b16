// SPDX-License-Identifier: GPL-2.0
/* Completion channels, and what a completion says of its sender. */
#include "cases.h"

/* More than an event queue holds. */
#define MANY_CQS	300
#define UNKNOWN_AH	0xffff

static struct end a, b;

static struct ibv_cq *next_event(struct end *end)
{
	struct ibv_cq *cq = next_cq_event(end->channel, PATIENCE_US / 1000);

	check(cq, "no event came");
	return cq;
}

static void arm(struct ibv_cq_ex *cq)
{
	MUST(ibv_req_notify_cq(ibv_cq_ex_to_cq(cq), false));
}

static void write_nothing(struct ibv_qp *qp)
{
	struct request request = request_for(&a, IBV_WR_RDMA_WRITE, 0, 0, 0);

	MUST(try_post(qp, &request, 1));
}

/* Events keep their order, so one for a second CQ shows that the first has none on its way. */
static void arming(int unused)
{
	struct completion completion;
	struct ibv_cq_ex *marker;
	struct ibv_qp *qp;

	open_pair(&a, &b, QPT_SRD);
	marker = CREATE(try_cq(&a, 1));
	qp = CREATE(try_qp(&a, marker, QPT_SRD));
	MUST(try_start(qp, 0));
	for (int round = 0; round < 4; round++) {
		/* A completion that is there already counts too. */
		if (round % 2)
			write_nothing(a.qp);
		arm(a.cq);
		if (!(round % 2))
			write_nothing(a.qp);
		check(next_event(&a) == ibv_cq_ex_to_cq(a.cq), "the event is another CQ's");
		write_nothing(a.qp);
		expect(&a, EFA_OK);
		expect(&a, EFA_OK);

		arm(marker);
		write_nothing(qp);
		check(next_event(&a) == ibv_cq_ex_to_cq(marker), "a CQ that is not armed spoke");
		check(poll_once(marker, &completion), "the event came before its completion");
	}
}

static void many_cqs(int unused)
{
	static struct ibv_cq_ex *cqs[MANY_CQS];

	open_pair(&a, &b, QPT_SRD);
	for (int i = 0; i < MANY_CQS; i++) {
		struct ibv_qp *qp;

		cqs[i] = CREATE(try_cq(&a, 1));
		qp = CREATE(try_qp(&a, cqs[i], QPT_SRD));
		MUST(try_start(qp, 0));
		write_nothing(qp);
		MUST(ibv_destroy_qp(qp));
	}
	for (int i = 0; i < MANY_CQS; i++)
		arm(cqs[i]);
	for (int i = 0; i < MANY_CQS; i++)
		check(next_event(&a) == ibv_cq_ex_to_cq(cqs[i]), "event %d is another CQ's", i);
}

static void every_vector(int unused)
{
	int vectors;

	open_pair(&a, &b, QPT_SRD);
	vectors = a.device->context->num_comp_vectors;
	check(vectors == sysconf(_SC_NPROCESSORS_ONLN),
	      "%d vectors are not one for each CPU", vectors);
	for (a.vector = 0; a.vector < vectors; a.vector++) {
		struct ibv_cq_ex *cq = CREATE(try_cq(&a, 1));
		struct ibv_qp *qp = CREATE(try_qp(&a, cq, QPT_SRD));

		MUST(try_start(qp, 0));
		arm(cq);
		write_nothing(qp);
		check(next_event(&a) == ibv_cq_ex_to_cq(cq), "the event is another CQ's");
	}
}

static struct completion deliver(void)
{
	struct ibv_sge buffer = segment(&b, 0, PAGE);

	submit_recv(b.qp, 0, &buffer, 1);
	post(&a, request_for(&a, IBV_WR_SEND, 0, 0, 1));
	expect(&a, EFA_OK);
	return expect(&b, EFA_OK);
}

static void source_gid(int type)
{
	struct efadv_ah_attr known;
	struct completion got;
	struct ibv_ah *twin;

	open_pair(&a, &b, type);
	twin = CREATE(try_ah(b.pd, a.card.gid));
	MUST(efadv_query_ah(twin, &known, sizeof(known)));
	MUST(ibv_destroy_ah(b.ah));
	got = deliver();
	check(got.ah == known.ahn && got.gid_error == -ENOENT,
	      "a known sender has AH %#x, and reading its GID gives %d", got.ah, got.gid_error);

	MUST(ibv_destroy_ah(twin));
	got = deliver();
	check(got.ah == UNKNOWN_AH && !got.gid_error && got.source_qp == a.card.qpn &&
	      !memcmp(&got.gid, &a.card.gid, sizeof(got.gid)), "an unknown sender is misnamed");
}

void completion_cases(void)
{
	run_case("channel/arming", arming, 0);
	run_case("channel/many-cqs", many_cqs, 0);
	run_case("channel/every-vector", every_vector, 0);
	run_case("source-gid/srd", source_gid, QPT_SRD);
	run_case("source-gid/ud", source_gid, IBV_QPT_UD);
}
