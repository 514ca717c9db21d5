-- name: sampled
SELECT ts, utid, callsite_id, 1 AS weight FROM perf_sample
UNION ALL SELECT ts, utid, callsite_id, 1 FROM cpu_profile_stack_sample
UNION ALL SELECT ts, utid, callsite_id, 1 FROM instruments_sample
UNION ALL SELECT NULL, NULL, callsite_id, CAST(value AS INT) FROM __intrinsic_aggregate_sample
WHERE aggregate_profile_id = (SELECT id FROM $measures)

-- name: samples
-- V8 samples a thread that has nothing to do as `(idle)`.
SELECT t.process, callsite_id, sum(weight) AS samples,
  coalesce(t.tid = 0 AND t.name GLOB 'swapper*' OR callsite_id IN (SELECT id FROM $calls WHERE name = '(idle)'), 0)
    AS is_idle
FROM $sampled s LEFT JOIN $threads t USING (utid), $bounds b
WHERE coalesce(t.chosen, :package IS NULL) AND (ts IS NULL OR (ts >= b.start_ts AND ts < b.end_ts))
GROUP BY 1, 2, 4 HAVING sum(weight) > 0

-- name: totals
SELECT sum(samples) AS samples, sum(iif(callsite_id IS NULL, 0, samples)) AS with_stack FROM $samples

-- name: by_process
SELECT process, sum(s.samples) AS samples, 100.0 * sum(s.samples) / t.samples AS share_pct FROM $samples s, $totals t
WHERE process IS NOT NULL GROUP BY process ORDER BY 2 DESC, 1

-- name: summary
SELECT t.samples, with_stack, first.process, first.samples AS process_samples, second.process AS second_process,
  second.samples AS second_samples
FROM $totals t LEFT JOIN $by_process first ON first.rowid = 1 LEFT JOIN $by_process second ON second.rowid = 2
WHERE NOT EXISTS (SELECT 1 FROM $measures WHERE NOT is_samples)

-- name: functions
WITH called AS (
  SELECT c.name AS function, coalesce(c.inlined_in, nullif(parent.name, '(root)')) AS caller, sum(s.samples) AS samples
  FROM $samples s JOIN $calls c ON c.id = callsite_id LEFT JOIN $calls parent ON parent.id = c.parent_id
  WHERE NOT is_idle GROUP BY 1, 2
)
SELECT function, sum(samples) AS samples, 100.0 * sum(samples) / sum(sum(samples)) OVER () AS share_pct,
  sum(sum(samples)) OVER () AS with_stack,
  iif(2 * max(samples) > sum(samples) AND caller != function AND caller NOT GLOB 'unknown code*', caller, NULL) AS caller,
  iif(is_samples IS 0, 'other', 'samples') AS counts, measure, unit
FROM called LEFT JOIN $measures GROUP BY function ORDER BY 2 DESC, 1

-- name: function_names
SELECT 1 WHERE (SELECT total(share_pct) FROM $functions WHERE function GLOB 'unknown code*') < 50

-- name: spread_out
SELECT 1 FROM $functions WHERE rowid = 1 AND share_pct < 30

-- name: own_samples
SELECT c.id, c.parent_id, coalesce(samples, 0) AS self_count FROM $calls c
LEFT JOIN (SELECT callsite_id AS id, sum(samples) AS samples FROM $samples WHERE NOT is_idle GROUP BY 1) USING (id)

-- name: hot_path
-- Where no one function stands out, the calls that have most of the samples under them do. `route` stands for the
-- names from the root down, since a profile may have a callsite for each line. Only one chain can hold over half.
INCLUDE PERFETTO MODULE callstacks.stack_profile;
WITH RECURSIVE under AS MATERIALIZED (
  SELECT c.id, c.parent_id, name, cumulative_count AS samples
  FROM _callstacks_self_to_cumulative!($own_samples) JOIN $calls c USING (id)
  WHERE cumulative_count > 0.001 * (SELECT with_stack FROM $functions LIMIT 1)
), down(id, depth, route, name, samples) AS (
  SELECT id, 0, hash(name), name, samples FROM under WHERE parent_id IS NULL
  UNION ALL SELECT u.id, depth + 1, hash(route, u.name), u.name, u.samples FROM down JOIN under u ON u.parent_id = down.id
), chain AS MATERIALIZED (
  SELECT depth, name, sum(samples) AS samples FROM down GROUP BY route
  HAVING 2 * sum(samples) > (SELECT with_stack FROM $functions LIMIT 1) ORDER BY depth DESC LIMIT 5
)
SELECT name AS function, 100.0 * samples / (SELECT with_stack FROM $functions LIMIT 1) AS share_pct,
  (SELECT group_concat(iif(length(name) > 56, '…' || substr(name, -55), name), ' → ' ORDER BY depth) FROM chain) AS path
FROM chain WHERE depth > 0 AND name NOT GLOB 'unknown code*' AND depth = (SELECT max(depth) FROM chain)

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
