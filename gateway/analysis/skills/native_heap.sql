-- name: allocations
-- A free is a row with a negative size.
SELECT a.name AS process, heap_name AS heap, callsite_id, sum(size) AS unreleased, sum(max(size, 0)) AS allocated
FROM heap_profile_allocation CROSS JOIN $apps a USING (upid), $bounds b
WHERE a.chosen AND ts >= b.start_ts AND ts < b.end_ts GROUP BY 1, 2, 3
UNION ALL
-- A pprof heap profile has the bytes in use, or all that were allocated, or both.
SELECT NULL, NULL, callsite_id, CAST(sum(iif(sample_type_type GLOB 'alloc*', NULL, value)) AS INT),
  CAST(sum(iif(sample_type_type GLOB 'alloc*', value, NULL)) AS INT)
FROM __intrinsic_aggregate_profile p JOIN __intrinsic_aggregate_sample ON aggregate_profile_id = p.id
WHERE sample_type_unit = 'bytes' AND :package IS NULL GROUP BY callsite_id

-- name: callers
-- Charged to the first caller that is not the allocator itself.
WITH RECURSIVE up(process, heap, unreleased, allocated, name, parent_id) AS (
  SELECT process, heap, unreleased, allocated, name, parent_id FROM $allocations JOIN $calls ON id = callsite_id
  UNION ALL
  SELECT process, heap, unreleased, allocated, c.name, c.parent_id FROM up JOIN $calls c ON c.id = up.parent_id
  WHERE regexp_extract(up.name, '^(malloc|calloc|realloc|\w*memalign|aligned_alloc|operator new|std::)') IS NOT NULL
)
SELECT process, heap, name AS function, sum(unreleased) AS unreleased, sum(allocated) AS allocated FROM up
WHERE parent_id IS NULL OR regexp_extract(name,
    '^(malloc|calloc|realloc|\w*memalign|aligned_alloc|operator new|std::)') IS NULL
GROUP BY 1, 2, 3 ORDER BY 4 DESC, 5 DESC, 1, 2, 3

-- name: headline
SELECT process, heap, sum(unreleased) AS unreleased, sum(allocated) AS allocated FROM $allocations GROUP BY 1, 2
ORDER BY 3 DESC, 1, 2
