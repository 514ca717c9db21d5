-- name: subjects
-- The slowest launch of each app and type.
SELECT row_number() OVER (ORDER BY dur DESC, ts) AS subject, * FROM $launches WHERE slowness = 1
ORDER BY subject LIMIT 4

-- name: windows
SELECT subject AS window_id, subject, main_utid AS utid, max(s.start_ts, b.start_ts) AS ts,
  min(s.end_ts, b.end_ts) AS end_ts,
  NULL AS work_cause, 'untraced' AS whole_cause, 1 AS judges_cores
FROM $subjects s, $bounds b

-- name: app_sections
SELECT 1 FROM $pieces WHERE own_id IS NOT NULL LIMIT 1

-- name: causes
-- Waiting on the main thread is avoidable, so a little of it is a problem. Work is one only when there is a lot.
WITH judged AS (
  SELECT b.*, package, startup_type, launch_ms,
    CASE
      WHEN cause IN ('idle', 'process_start', 'untraced') THEN cause_ms >= 500 AND share_pct >= 30
      WHEN cause = 'cpu_work' OR cause = 'long_section' THEN (part_ms >= 150 AND share_pct >= 30) OR cause_ms >= 500
      WHEN is_work OR cause IN ('binder', 'slow_core', 'low_frequency') THEN (cause_ms >= 100 AND share_pct >= 25)
        OR cause_ms >= 300
      ELSE (cause_ms >= 40 AND share_pct >= 15) OR cause_ms >= 150
    END AS is_problem
  FROM $blame b JOIN $subjects USING (subject)
)
SELECT *,
  CASE WHEN NOT is_problem THEN 'info' WHEN cause_ms >= 2000 THEN 'critical'
       WHEN cause_ms >= 500 OR share_pct >= 40 THEN 'high' ELSE 'warning' END AS severity
FROM judged WHERE is_problem OR (share_pct >= 3 AND subject = 1) ORDER BY is_problem DESC, cause_ms DESC, cause, place

-- name: summary
-- Android vitals calls a cold start excessive from 5 s, a warm one from 2 s and a hot one from 1.5 s.
SELECT s.*, running_ms, runnable_ms, sleeping_ms, blocked_ms, nullif(launches, 1) AS repeats,
  (SELECT sum(dur) / 1e6 FROM (SELECT min(j.end_ts, s.end_ts) - max(j.ts, s.ts) AS dur
   FROM $span_slices j JOIN $threads t USING (utid)
   WHERE j.name GLOB 'JIT compiling*' AND t.upid = s.upid AND j.ts < s.end_ts AND j.end_ts > s.ts)) AS jit_ms,
  (SELECT CASE WHEN total(share_pct * is_systems) > 50 THEN 'system'
               WHEN total(share_pct * (is_systems OR cause IN ('untraced', 'binder'))) < 50 THEN 'app' END
   FROM (SELECT *, cause IN ('idle', 'process_start', 'cpu_starvation', 'slow_core', 'low_frequency') AS is_systems
         FROM $blame b WHERE b.subject = s.subject)) AS side,
  iif(launch_ms >= CASE startup_type WHEN 'hot' THEN 1500 WHEN 'warm' THEN 2000 ELSE 5000 END, 'high',
      'info') AS severity
FROM $subjects s LEFT JOIN $state_totals USING (subject) ORDER BY subject

-- name: headline
SELECT package, startup_type, count() AS launches, percentile(launch_ms, 50) AS launch_ms,
  percentile(initial_display_ms, 50) AS initial_display_ms, percentile(full_display_ms, 50) AS full_display_ms
FROM $launches GROUP BY package, startup_type ORDER BY launch_ms DESC, package
