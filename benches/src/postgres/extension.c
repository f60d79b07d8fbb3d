/*
 * Times PostgreSQL's storage layer without its executor. Each timing function returns the text
 * "NANOSECONDS ANSWER". Block lists are arrays of native 32-bit integers in a bytea.
 */
#include "postgres.h"

#include <time.h>

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_class.h"
#include "fmgr.h"
#include "storage/bufmgr.h"
#include "storage/bufpage.h"
#include "storage/read_stream.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "varatt.h"

PG_MODULE_MAGIC;

typedef struct
{
	const uint32 *next;
	const uint32 *end;
} Numbers;

static Numbers
numbers(bytea *bytes)
{
	const uint32 *first = (const uint32 *) VARDATA(bytes);

	return (Numbers) {first, first + (VARSIZE(bytes) - VARHDRSZ) / sizeof(uint32)};
}

static uint64
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64CONST(1000000000) + now.tv_nsec;
}

static Datum
timing(uint64 start_ns, uint64 answer)
{
	uint64		elapsed_ns = now_ns() - start_ns;

	return CStringGetTextDatum(psprintf(UINT64_FORMAT " " UINT64_FORMAT, elapsed_ns, answer));
}

static inline uint8
probe(Buffer buffer)
{
	return ((const uint8 *) BufferGetPage(buffer))[PROBE];
}

/* Pins, latches, reads a byte of and releases each block. */
static uint64
pin_each(Relation table, Numbers blocks)
{
	uint64		sum = 0;

	while (blocks.next < blocks.end)
	{
		Buffer		buffer = ReadBuffer(table, *blocks.next++);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		sum += probe(buffer);
		UnlockReleaseBuffer(buffer);
	}
	return sum;
}

static BlockNumber
next_block(ReadStream *stream, void *state, void *payload)
{
	Numbers    *blocks = state;

	return blocks->next < blocks->end ? *blocks->next++ : InvalidBlockNumber;
}

/* Reads a byte of each block through a read stream, without a latch. */
static uint64
stream_each(Relation table, Numbers blocks)
{
	ReadStream *stream = read_stream_begin_relation(READ_STREAM_USE_BATCHING, NULL, table,
													MAIN_FORKNUM, next_block, &blocks, 0);
	uint64		sum = 0;
	Buffer		buffer;

	while (BufferIsValid(buffer = read_stream_next_buffer(stream, NULL)))
	{
		sum += probe(buffer);
		ReleaseBuffer(buffer);
	}
	read_stream_end(stream);
	return sum;
}

/* Times one of the two on the table and the block list that a call names. */
static Datum
time_reading(FunctionCallInfo fcinfo, uint64 (*read_each) (Relation, Numbers))
{
	Relation	table = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Numbers		blocks = numbers(PG_GETARG_BYTEA_P(1));
	uint64		start_ns = now_ns();
	Datum		result = timing(start_ns, read_each(table, blocks));

	relation_close(table, NoLock);
	return result;
}

PG_FUNCTION_INFO_V1(time_pins);
Datum
time_pins(PG_FUNCTION_ARGS)
{
	return time_reading(fcinfo, pin_each);
}

PG_FUNCTION_INFO_V1(time_stream);
Datum
time_stream(PG_FUNCTION_ARGS)
{
	return time_reading(fcinfo, stream_each);
}

/* Looks up relations by oid. The answer is the sum of their column counts. */
PG_FUNCTION_INFO_V1(time_catalog_lookups);
Datum
time_catalog_lookups(PG_FUNCTION_ARGS)
{
	Numbers		oids = numbers(PG_GETARG_BYTEA_P(0));
	uint64		sum = 0;
	uint64		start_ns = now_ns();

	for (; oids.next < oids.end; oids.next++)
	{
		HeapTuple	row = SearchSysCache1(RELOID, ObjectIdGetDatum(*oids.next));

		if (!HeapTupleIsValid(row))
			elog(ERROR, "no relation has the oid %u", *oids.next);
		sum += ((Form_pg_class) GETSTRUCT(row))->relnatts;
		ReleaseSysCache(row);
	}
	return timing(start_ns, sum);
}

/* Copies and compacts each page, in several passes. The answer is the sum of pd_upper. */
PG_FUNCTION_INFO_V1(time_compaction);
Datum
time_compaction(PG_FUNCTION_ARGS)
{
	bytea	   *input = PG_GETARG_BYTEA_P(0);
	int32		passes = PG_GETARG_INT32(1);
	Size		len = (VARSIZE(input) - VARHDRSZ) / BLCKSZ * BLCKSZ;
	char	   *pages = memcpy(palloc_aligned(len, PG_IO_ALIGN_SIZE, 0), VARDATA(input), len);
	char	   *page = palloc_aligned(BLCKSZ, PG_IO_ALIGN_SIZE, 0);
	uint64		sum = 0;
	uint64		start_ns = now_ns();

	while (passes-- > 0)
		for (Size at = 0; at < len; at += BLCKSZ)
		{
			memcpy(page, pages + at, BLCKSZ);
			PageRepairFragmentation(page);
			sum += ((PageHeader) page)->pd_upper;
		}
	return timing(start_ns, sum);
}

/* Faults in the shared buffers, so that no timing pays for it. */
PG_FUNCTION_INFO_V1(touch_buffers);
Datum
touch_buffers(PG_FUNCTION_ARGS)
{
	for (Size at = 0; at < (Size) NBuffers * BLCKSZ; at += PG_IO_ALIGN_SIZE)
		(void) ((volatile char *) BufferBlocks)[at];
	PG_RETURN_VOID();
}

/* Drops a relation's pages from the shared buffers. */
PG_FUNCTION_INFO_V1(evict);
Datum
evict(PG_FUNCTION_ARGS)
{
	Relation	relation = relation_open(PG_GETARG_OID(0), AccessShareLock);
	int32		evicted, flushed, skipped;

	EvictRelUnpinnedBuffers(relation, &evicted, &flushed, &skipped);
	if (skipped > 0)
		elog(ERROR, "%d pages stayed cached", skipped);
	relation_close(relation, NoLock);
	PG_RETURN_VOID();
}
