-- name: frame_events
SELECT 1 FROM track WHERE type = 'android_actual_frame_timeline'
UNION ALL SELECT 1 FROM slice WHERE name GLOB 'Choreographer#doFrame*' LIMIT 1

-- name: subjects (upid)
-- One or two slightly late frames happen in any healthy app. Apps come before the system's own windows.
WITH counted AS (
  SELECT upid, a.name AS package, main_utid, count() AS frames, sum(missed) AS missed,
    100.0 * sum(missed) / count() AS missed_pct, percentile(deadline, 50) / 1e6 AS deadline_ms,
    percentile(dur, 50) / 1e6 AS p50_ms, percentile(dur, 90) / 1e6 AS p90_ms,
    percentile(dur, 99) / 1e6 AS p99_ms, max(dur) / 1e6 AS longest_ms,
    max(iif(missed AND overrun > 0, overrun, NULL)) / 1e6 AS worst_overrun_ms,
    total(iif(missed, coalesce(max(overrun, 0), dur), 0)) / 1e6 AS late_ms,
    nullif(sum(stuffed AND NOT missed), 0) AS stuffed, nullif(sum(mispredicted), 0) AS mispredicted,
    nullif(sum(dropped), 0) AS dropped, nullif(sum(compositor_late AND NOT missed), 0) AS compositor_late, a.is_app
  FROM $frames JOIN $apps a USING (upid) GROUP BY upid
), judged AS (
  SELECT *, CASE
    WHEN missed >= 5 AND missed_pct >= 5 OR worst_overrun_ms >= 700 THEN 'high'
    WHEN missed >= 3 AND missed_pct >= 1 OR worst_overrun_ms >= 100 THEN 'warning'
    WHEN worst_overrun_ms >= 35 THEN 'low'
    ELSE 'info'
  END AS severity FROM counted
)
SELECT row_number() OVER worst AS subject, *, row_number() OVER worst = 1 OR severity != 'info' AS notable,
  iif(EXISTS (SELECT 1 FROM $frame_timeline), 'timeline', iif(EXISTS (SELECT 1 FROM $render_thread), 'slices',
    iif(missed, 'ui_only', 'ui_on_time'))) AS source
FROM judged
WINDOW worst AS (ORDER BY iif(severity = 'info', 0, late_ms * iif(is_app, 1, 0.5)) DESC, is_app DESC, frames DESC, upid)
ORDER BY subject

-- name: bad_frames
-- Each missed frame as three stretches: UI thread, RenderThread, and what is left, which is the GPU's.
SELECT row_number() OVER (ORDER BY subject, badness) AS number, * FROM (
  SELECT subject, package, f.ts, f.dur, deadline, overrun, due_from, f.ts + f.dur AS end_ts,
    coalesce(d.utid, main_utid) AS ui_utid, min(coalesce(d.end_ts, f.ts + f.dur), f.ts + f.dur) AS ui_end,
    r.utid AS render_utid,
    min(max(coalesce(r.end_ts, d.end_ts, f.ts + f.dur), coalesce(d.end_ts, 0)), f.ts + f.dur) AS render_end,
    row_number() OVER (PARTITION BY subject ORDER BY coalesce(overrun, f.dur) DESC, f.ts) AS badness,
    -- Late frames overlap. Time that an earlier one already covers on a thread is not counted again.
    max(min(coalesce(d.end_ts, f.ts + f.dur), f.ts + f.dur)) OVER earlier AS ui_covered,
    max(min(r.end_ts, f.ts + f.dur)) OVER earlier AS render_covered, max(f.ts + f.dur) OVER earlier AS covered
  FROM $subjects s JOIN $frames f USING (upid)
  LEFT JOIN $do_frames d ON d.rowid = do_frame LEFT JOIN $renders r ON r.rowid = d.render
  WHERE subject <= 3 AND notable AND f.missed AND f.dur > 0
  WINDOW earlier AS (PARTITION BY subject ORDER BY f.ts ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
) WHERE badness <= 200

-- name: windows (window_id)
WITH tight AS (
  SELECT *, iif(deadline < 12500000 AND end_ts - due_from < 16700000, 'high_refresh_rate', NULL) AS rate
  FROM $bad_frames
)
SELECT CAST(3 * number AS INT) AS window_id, subject, ui_utid AS utid, max(due_from, coalesce(ui_covered, 0)) AS ts,
  ui_end AS end_ts, rate AS work_cause, 'untraced' AS whole_cause, dur < 100000000 AS judges_cores
FROM tight
UNION ALL
SELECT CAST(3 * number + 1 AS INT), subject, render_utid, max(ui_end, coalesce(render_covered, 0)), render_end,
  coalesce(rate, 'render_thread'), 'untraced', dur < 100000000
FROM tight
UNION ALL
SELECT CAST(3 * number + 2 AS INT), subject, NULL, max(render_end, coalesce(covered, 0)), end_ts, NULL,
  iif(render_utid IS NULL, 'untraced', 'gpu'), 0
FROM tight

-- name: causes
-- Time that the trace cannot explain leads only when nothing else explains much.
WITH weighed AS (
  SELECT b.*, package, frames, missed, deadline_ms, severity AS app_severity,
    cause NOT IN ('idle', 'untraced') AS is_known,
    (SELECT count() FROM $bad_frames f WHERE f.subject = b.subject) AS examined
  FROM $blame b JOIN $subjects USING (subject)
), placed AS (
  SELECT *, row_number() OVER (PARTITION BY subject
      ORDER BY is_known AND share_pct >= 10 DESC, cause_ms DESC, cause, place) AS place_rank
  FROM weighed
)
SELECT *, iif(place_rank = 1 OR (is_known AND share_pct >= 25), app_severity, 'info') AS severity
FROM placed WHERE place_rank = 1
  OR (is_known AND iif(subject = 1, place_rank <= 4 AND share_pct >= 10, share_pct >= 25))
ORDER BY severity = 'info', cause_ms DESC, cause, place

-- name: compositor
WITH late AS (
  SELECT DISTINCT display_frame_token FROM $frames WHERE compositor_late AND NOT missed
), timed AS (
  SELECT total(max(f.ts + f.dur - p.ts - p.dur, 0)) / 1e6 AS late_ms
  FROM actual_frame_timeline_slice f CROSS JOIN $promised p ON p.upid = f.upid AND p.token = f.display_frame_token
  WHERE f.layer_name IS NULL AND +f.display_frame_token IN late
)
SELECT sum(compositor_late) AS app_frames, sum(frames) AS frames, late_ms,
  CASE WHEN sum(compositor_late) >= max(5, 0.05 * sum(frames)) THEN 'high'
       WHEN sum(compositor_late) >= max(3, 0.01 * sum(frames)) THEN 'warning' ELSE 'info' END AS severity
FROM (SELECT compositor_late, frames FROM $subjects), timed HAVING sum(compositor_late) > 0

-- name: layers
SELECT a.name AS package, layer, count() AS frames, sum(missed) AS missed, sum(stuffed) AS stuffed,
  max(dur) / 1e6 AS longest_ms
FROM $layer_frames JOIN $apps a USING (upid) GROUP BY upid, layer ORDER BY missed DESC, frames DESC, layer

-- name: all_layers
SELECT sum(frames) AS layer_frames, sum(missed) AS missed, count() AS layers FROM $layers
HAVING count() > 1 AND (SELECT sum(notable) FROM $subjects) > 1

-- name: worst_frames
SELECT package, ts AS start_ts, dur / 1e6 AS frame_ms, deadline / 1e6 AS deadline_ms, overrun / 1e6 AS overrun_ms,
  (ts - due_from) / 1e6 AS late_start_ms, iif(render_utid IS NULL, NULL, (ui_end - ts) / 1e6) AS ui_thread_ms,
  iif(render_utid IS NULL, NULL, (render_end - ui_end) / 1e6) AS render_thread_ms,
  iif(render_utid IS NULL, NULL, (end_ts - render_end) / 1e6) AS gpu_ms, cause
FROM $bad_frames LEFT JOIN (
  SELECT number, cause, max(ns) FROM (SELECT window_id / 3 AS number, cause, sum(dur) AS ns FROM $pieces GROUP BY 1, 2)
  GROUP BY 1
) USING (number)
ORDER BY subject, badness

-- name: frame_times
-- At most 300 bars: of each run of frames, the worst.
SELECT start_ts, frame_ms, deadline_ms, missed FROM (
  SELECT ts AS start_ts, dur / 1e6 AS frame_ms, deadline / 1e6 AS deadline_ms, missed, max(missed * 1e12 + dur)
  FROM (SELECT f.*, ntile(300) OVER (ORDER BY ts) AS bar FROM $subjects JOIN $frames f USING (upid)
      WHERE subject = 1 AND dur > 0)
  GROUP BY bar
) ORDER BY start_ts

-- name: headline
SELECT package, frames, missed, missed_pct, p50_ms, p90_ms, p99_ms FROM $subjects
