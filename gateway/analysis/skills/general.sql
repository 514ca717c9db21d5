-- name: tracks (track_id)
-- Frame timelines and packets are drawn as slices, but are not time spent. Asynchronous slices overlap the threads'
-- own, so they count only in a trace that consists mostly of them.
WITH used AS MATERIALIZED (
  SELECT k.id AS track_id, k.name, l.utid, slices
  FROM (SELECT track_id AS id, count() AS slices FROM slice WHERE dur > 0 GROUP BY track_id)
  CROSS JOIN track k USING (id)
  LEFT JOIN $lanes l ON l.track_id = k.id
  WHERE k.type NOT GLOB '*frame_timeline' AND k.type != 'network_packets'
)
SELECT track_id, coalesce(t.name, used.name) AS thread, coalesce(t.process, a.name) AS process,
  coalesce(t.is_main OR t.name LIKE '%main%', 1) AS on_main
FROM used LEFT JOIN $threads t USING (utid) LEFT JOIN process_track p ON p.id = track_id
LEFT JOIN $apps a ON a.upid = p.upid
WHERE coalesce(t.chosen, a.chosen, :package IS NULL)
  AND (utid IS NOT NULL OR (SELECT total(iif(utid IS NULL, 0, slices)) < 0.2 * total(slices) FROM used))

-- name: timed_slices
SELECT 1 FROM $bounds b CROSS JOIN slice s CROSS JOIN $tracks USING (track_id)
WHERE dur > 0 AND ts < b.end_ts AND ts + dur > b.start_ts LIMIT 1

-- name: by_name
-- Self time in one pass: a slice adds its time to its own name and takes it from its parent's. A slice that never
-- closed has no known length, so it and what it would be charged are left out.
WITH summed AS (
  SELECT s.name, s.category, parent.name AS parent_name, parent.category AS parent_category,
    parent.dur > 0 AS in_parent,
    count() AS calls, sum(min(s.ts + s.dur, b.end_ts) - max(s.ts, b.start_ts)) AS ns, max(s.dur) AS longest,
    s.track_id, s.ts, s.depth = 0 AND s.dur >= 0.99 * trace_dur() AS is_whole, s.arg_set_id,
    s.track_id IN (SELECT track_id FROM $tracks WHERE on_main) AS on_main
  FROM $bounds b CROSS JOIN slice s LEFT JOIN slice parent ON parent.id = s.parent_id
  WHERE s.dur > 0 AND s.ts < b.end_ts AND s.ts + s.dur > b.start_ts AND +s.track_id IN (SELECT track_id FROM $tracks)
  GROUP BY 1, 2, 3, 4, 5, on_main
), entries AS (
  SELECT name, category, calls, ns, ns AS total, longest, track_id, ts, is_whole, arg_set_id, on_main FROM summed
  UNION ALL SELECT parent_name, parent_category, 0, -ns, 0, 0, NULL, NULL, 0, NULL, on_main FROM summed WHERE in_parent
)
SELECT iif(rtrim(name, '0123456789') GLOB '?* ', rtrim(rtrim(name, '0123456789')), coalesce(name, '')) AS slice,
  category,
  sum(calls) AS calls, max(sum(ns), 0) / 1e6 AS self_ms, sum(total) / 1e6 AS total_ms, max(longest) / 1e6 AS longest_ms,
  track_id, ts AS start_ts, ts + longest AS end_ts, is_whole, arg_set_id,
  NOT on_main AND regexp_extract(lower(coalesce(name, '')),
    '((?:^|[.:])(?:wait|acquire|sleep|park|select|poll|accept)$|queue\.get$)') IS NOT NULL AS is_parked
FROM entries GROUP BY slice, category, is_parked

-- name: self_time
-- A trace's longest slices are often threads that wait for work, or the profiler's own span of the whole recording.
-- Clang ends its trace with a slice for the total of each kind.
SELECT slice AS phase, self_ms, 100 * self_ms / sum(self_ms) OVER () AS share_pct, calls, longest_ms, thread, process,
  start_ts, end_ts,
  coalesce(extract_arg(arg_set_id, 'args.detail'), extract_arg(arg_set_id, 'args.location'),
           extract_arg(arg_set_id, 'args.data.url'), extract_arg(arg_set_id, 'debug.data.url')) AS detail
FROM $by_name JOIN $tracks USING (track_id)
WHERE self_ms > 0 AND NOT is_parked AND NOT (is_whole AND category IS 'Trace')
  AND NOT (slice GLOB 'Total *' AND extract_arg(arg_set_id, 'args.avg ms') IS NOT NULL)
  AND regexp_extract(lower(slice),
      '(epoll|pollonce|pollinner|^poll$|^idle$|waitforwork|wait for work|threadcontroller active)') IS NULL
ORDER BY self_ms DESC, phase

-- name: parked
-- Other threads than the main one mostly wait because they have no work, so their waits are ranked apart.
SELECT slice AS phase, self_ms, calls FROM $by_name
WHERE is_parked AND self_ms > (SELECT coalesce(max(self_ms), 0) FROM $self_time) ORDER BY self_ms DESC, phase

-- name: kernels
SELECT slice AS kernel, calls, total_ms, sum(total_ms) OVER () AS all_kernels_ms, trace_dur() / 1e6 AS trace_ms,
  iif(sum(total_ms) OVER () < 0.2 * trace_dur() / 1e6, 'idle', 'busy') AS gpu
FROM $by_name WHERE lower(category) = 'kernel' AND calls > 0 ORDER BY total_ms DESC, kernel

-- name: headline
SELECT phase AS slice, sum(self_ms) AS self_ms, sum(calls) AS calls FROM $self_time GROUP BY phase ORDER BY 2 DESC, 1
