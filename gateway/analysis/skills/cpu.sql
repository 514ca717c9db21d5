-- name: by_thread (utid)
SELECT utid, sum(min(ts + dur, b.end_ts) - max(ts, b.start_ts)) AS ns,
  total(iif(cpu IN (SELECT cpu FROM $cores WHERE is_small), min(ts + dur, b.end_ts) - max(ts, b.start_ts), 0))
      AS small_ns
FROM $bounds b CROSS JOIN sched WHERE dur > 0 AND ts < b.end_ts AND ts + dur > b.start_ts AND utid != 0 GROUP BY utid

-- name: span
-- Scheduling may cover only part of the trace.
SELECT min(b.end_ts, (SELECT ts FROM sched ORDER BY id DESC LIMIT 1)) - max(b.start_ts,
    (SELECT ts FROM sched LIMIT 1)) AS span_ns,
  (SELECT max(cpu) + 1 FROM cpu) AS cores
FROM $bounds b

-- name: busiest
WITH delays AS (
  SELECT utid, sum(min(ts + dur, b.end_ts) - max(ts, b.start_ts)) AS ns, max(dur) AS longest
  FROM $bounds b CROSS JOIN thread_state
  WHERE state GLOB 'R*' AND state != 'Running' AND dur > 0 AND ts < b.end_ts AND ts + dur > b.start_ts GROUP BY utid
)
SELECT coalesce(raw.name, t.name) AS thread, CAST(t.tid AS TEXT) AS tid, nullif(process, raw.name) AS process,
  r.ns / 1e6 AS cpu_ms,
  100.0 * r.ns / span_ns AS core_pct, d.ns / 1e6 AS runnable_ms, d.longest / 1e6 AS longest_wait_ms,
  iif(EXISTS (SELECT 1 FROM $cores WHERE is_small), 100.0 * small_ns / r.ns, NULL) AS small_core_pct, utid,
  iif(r.ns > 0.9 * span_ns AND r.ns > 3000000000, 'low', 'info') AS severity
FROM $by_thread r JOIN $threads t USING (utid) JOIN thread raw USING (utid) LEFT JOIN delays d USING (utid), $span
WHERE chosen AND NOT t.is_idle ORDER BY r.ns DESC, utid

-- name: delayed
SELECT * FROM $busiest WHERE runnable_ms > 0 ORDER BY runnable_ms DESC, utid

-- name: headline
SELECT process, sum(ns) / 1e6 AS cpu_ms FROM $by_thread JOIN $threads USING (utid) WHERE chosen AND NOT is_idle
GROUP BY process ORDER BY 2 DESC, 1

-- name: load
SELECT 100.0 * (SELECT sum(ns) FROM $by_thread) / span_ns / cores AS busy_pct, cores, span_ns / 1e6 AS span_ms, process,
  cpu_ms,
  iif((SELECT sum(ns) FROM $by_thread) > 0.9 * span_ns * cores AND span_ns > 1000000000, 'warning', 'info') AS severity
FROM $span, (SELECT * FROM $headline LIMIT 1)

-- name: frequencies
WITH held AS (
  SELECT cpu, value AS khz,
    min(lead(ts, 1, trace_end()) OVER (PARTITION BY cpu ORDER BY ts), b.end_ts) - max(ts, b.start_ts) AS ns
  FROM cpu_counter_track t CROSS JOIN counter ON track_id = t.id, $bounds b WHERE t.name = 'cpufreq'
), limits AS (
  SELECT cpu, min(value) AS khz FROM cpu_counter_track t CROSS JOIN counter ON track_id = t.id
  WHERE t.type = 'cpu_max_frequency_limit' GROUP BY cpu
)
SELECT cpu, sum(held.khz * ns) / sum(ns) / 1000 AS mean_mhz, top_khz / 1000 AS top_mhz,
  limits.khz / 1000 AS lowest_limit_mhz,
  limits.khz < 0.8 * top_khz AS is_capped
FROM held JOIN $cores USING (cpu) LEFT JOIN limits USING (cpu) WHERE ns > 0 GROUP BY cpu ORDER BY cpu
