-- name: sampled
SELECT ts, utid, callsite_id, 1 AS weight FROM perf_sample
UNION ALL SELECT ts, utid, callsite_id, 1 FROM cpu_profile_stack_sample
UNION ALL SELECT ts, utid, callsite_id, 1 FROM instruments_sample
-- A profile with no timeline (collapsed stacks, pprof) may measure several things. Take its first.
UNION ALL SELECT NULL, NULL, callsite_id, CAST(value AS INT) FROM __intrinsic_aggregate_sample
WHERE aggregate_profile_id = 0

-- name: samples
SELECT t.process, coalesce(t.tid = 0 AND t.name GLOB 'swapper*', 0) AS is_idle, callsite_id, sum(weight) AS samples
FROM $sampled s LEFT JOIN $threads t USING (utid), $bounds b
WHERE coalesce(t.chosen, :package IS NULL) AND (ts IS NULL OR (ts >= b.start_ts AND ts < b.end_ts))
GROUP BY 1, 2, 3

-- name: totals
SELECT sum(samples) AS samples, sum(iif(callsite_id IS NULL, 0, samples)) AS with_stack FROM $samples

-- name: by_process
SELECT process, sum(s.samples) AS samples, 100.0 * sum(s.samples) / t.samples AS share_pct FROM $samples s, $totals t
WHERE process IS NOT NULL GROUP BY process ORDER BY 2 DESC, 1

-- name: summary
SELECT t.samples, with_stack, first.process, first.samples AS process_samples, second.process AS second_process,
  second.samples AS second_samples
FROM $totals t LEFT JOIN $by_process first ON first.rowid = 1 LEFT JOIN $by_process second ON second.rowid = 2

-- name: functions
SELECT name AS function, sum(s.samples) AS samples, 100.0 * sum(s.samples) / sum(sum(s.samples)) OVER () AS share_pct,
  sum(sum(s.samples)) OVER () AS with_stack
FROM $samples s JOIN $calls ON id = callsite_id WHERE NOT is_idle GROUP BY name ORDER BY 2 DESC, 1

-- name: stacks
WITH RECURSIVE top AS (
  SELECT callsite_id, sum(samples) AS samples FROM $samples WHERE callsite_id IS NOT NULL AND NOT is_idle
  GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 200
), up(at, frames, stack, samples) AS (
  SELECT parent_id, 1, substr(name, 1, 120), samples FROM top JOIN $calls ON id = callsite_id
  UNION ALL
  SELECT parent_id, frames + 1, substr(name, 1, 120) || ';' || stack, samples FROM up JOIN $calls ON id = at
  WHERE frames < 8
)
SELECT iif(at IS NULL, '', '…;') || stack AS stack, sum(samples) AS samples FROM up WHERE at IS NULL OR frames = 8
GROUP BY 1 ORDER BY 2 DESC, 1

-- name: headline
SELECT function, share_pct, samples FROM $functions
