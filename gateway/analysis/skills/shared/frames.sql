-- Frames against their deadlines, for the scrolling and interaction skills and the timeline.

-- name: frame_timeline
SELECT 1 FROM actual_frame_timeline_slice WHERE layer_name IS NOT NULL LIMIT 1

-- name: renders (upid, ts)
SELECT upid, utid, ts, ts + dur AS end_ts
FROM slice s CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads USING (utid)
WHERE s.name GLOB 'DrawFrame*' AND dur > 0

-- name: render_thread
SELECT 1 FROM $renders LIMIT 1

-- name: do_frames (upid, token)
-- One row for each doFrame, however often it draws. A late one takes a newer frame's number, in a child slice.
WITH callbacks AS MATERIALIZED (
  SELECT id, parent_id, ts, dur, track_id, name GLOB '*resynced*' AS is_resync,
    CAST(iif(name GLOB '*resynced to *', str_split(name, ' ', 4), str_split(name, ' ', 1)) AS INT) AS token
  FROM slice WHERE name GLOB 'Choreographer#doFrame*' AND dur > 0
), resyncs AS MATERIALIZED (SELECT parent_id AS id, max(token) AS token FROM callbacks WHERE is_resync GROUP BY 1)
SELECT upid, utid, ts, ts + dur AS end_ts, CAST(coalesce(r.token, c.token) AS INT) AS token,
  (SELECT rowid FROM $renders d WHERE d.upid = t.upid AND d.ts BETWEEN c.ts AND c.ts + c.dur
   ORDER BY d.ts DESC LIMIT 1) AS render
FROM callbacks c LEFT JOIN resyncs r USING (id) CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads t USING (utid)
WHERE NOT is_resync

-- name: promised (upid, token)
SELECT upid, CAST(name AS INT) AS token, min(ts) AS ts, max(dur) AS dur FROM expected_frame_timeline_slice GROUP BY 1, 2

-- name: layer_frames
-- `jank_type` holds several values. Buffer stuffing or a prediction error alone is not a missed deadline.
-- `App Resynced Jitter` is one: the frame began so late that it took a newer deadline.
SELECT upid, CAST(f.name AS INT) AS token, display_frame_token, f.ts, iif(f.dur < 0, NULL, f.dur) AS dur,
  iif(layer_name GLOB 'TX - *', substr(layer_name, 6), layer_name) AS layer,
  jank_type GLOB '*App Deadline Missed*' OR jank_type GLOB '*App Resynced*' AS missed,
  jank_type GLOB '*App Resynced*' AS resynced,
  jank_type NOT GLOB '*App Deadline Missed*' AND jank_type NOT GLOB '*App Resynced*' AND (
    jank_type GLOB '*SurfaceFlinger ?PU Deadline*'
    OR jank_type GLOB '*SurfaceFlinger Scheduling*' OR jank_type GLOB '*Display HAL*') AS compositor_late,
  jank_type IN ('Buffer Stuffing', 'Prediction Error, Buffer Stuffing') AS stuffed,
  jank_type = 'Prediction Error' AS mispredicted, present_type = 'Dropped Frame' AS dropped
FROM $bounds b CROSS JOIN actual_frame_timeline_slice f CROSS JOIN $apps a USING (upid)
WHERE layer_name IS NOT NULL AND a.chosen AND f.ts < b.end_ts AND f.ts + max(f.dur, 0) >= b.start_ts

-- name: refresh
-- Without a timeline, the deadline is the display's period: the usual gap between vsyncs, or else between frames.
WITH vsyncs AS (SELECT id FROM counter_track WHERE name IN ('VSYNC-app', 'VSYNC-sf')), gaps AS (
  SELECT ts - lag(ts) OVER (PARTITION BY source ORDER BY ts) AS gap FROM (
    SELECT ts, track_id AS source FROM counter WHERE track_id IN vsyncs
    UNION ALL SELECT ts, utid FROM $do_frames WHERE NOT EXISTS (SELECT 1 FROM vsyncs))
  WHERE NOT EXISTS (SELECT 1 FROM $frame_timeline)
), usual AS (SELECT coalesce(percentile(gap, 50), 1e9 / 60) AS gap FROM gaps WHERE gap BETWEEN 5000000 AND 18000000)
SELECT CAST(1e9 / column1 AS INT) AS period FROM (VALUES (60), (90), (120), (144), (165)), usual
ORDER BY abs(1e9 / column1 - gap) LIMIT 1

-- name: holdups (utid, end_ts)
-- Other work on a UI thread that is long enough to make a frame start late. Only needed where no timeline says when
-- the frame was first due.
SELECT utid, ts, CAST(ts + dur AS INT) AS end_ts FROM $refresh CROSS JOIN slice CROSS JOIN $lanes USING (track_id)
WHERE (NOT EXISTS (SELECT 1 FROM $frame_timeline) OR EXISTS (SELECT 1 FROM $layer_frames WHERE resynced))
  AND dur > period AND depth = 0 AND name NOT GLOB 'Choreographer#doFrame*'
  AND utid IN (SELECT utid FROM $do_frames)

-- name: sliced_frames
-- Frames without a timeline. A doFrame that draws nothing is no frame, unless RenderThread went unrecorded and there is
-- no telling. A frame was due one period after the last if a long task filled the gap between them.
WITH drawn AS (
  SELECT d.upid, d.utid, d.ts, max(d.end_ts, coalesce(r.end_ts, 0)) AS end_ts, d.rowid AS do_frame,
    lag(d.ts) OVER (PARTITION BY d.utid ORDER BY d.ts) AS last_ts
  FROM $bounds b CROSS JOIN $do_frames d LEFT JOIN $renders r ON r.rowid = d.render
  CROSS JOIN $apps a ON a.upid = d.upid
  WHERE NOT EXISTS (SELECT 1 FROM $frame_timeline) AND a.chosen AND d.ts < b.end_ts AND d.end_ts > b.start_ts
    AND (d.render IS NOT NULL OR NOT EXISTS (SELECT 1 FROM $render_thread))
)
SELECT *, coalesce((
  SELECT min(f.ts, max(h.ts, last_ts + period)) FROM $holdups h
  WHERE h.utid = f.utid AND h.end_ts BETWEEN f.ts - period AND f.ts AND h.ts BETWEEN last_ts AND last_ts + 2 * period
), ts) AS due_from
FROM drawn f, $refresh

-- name: frames
-- `due_from` is when the frame should have begun: one that starts late can overrun by more than its own length.
SELECT f.upid, f.ts, f.dur,
  min(f.ts, coalesce(p.ts, f.ts), coalesce(iif(resynced, (
    SELECT min(h.ts) FROM $apps a CROSS JOIN $holdups h ON h.utid = a.main_utid
    WHERE a.upid = f.upid AND h.end_ts BETWEEN f.ts - p.dur AND f.ts + p.dur), NULL), f.ts)) AS due_from,
  p.dur AS deadline,
  f.ts + f.dur - p.ts - p.dur AS overrun, missed, compositor_late, stuffed, mispredicted, dropped, display_frame_token,
  (SELECT rowid FROM $do_frames d WHERE d.upid = f.upid AND d.token = f.token) AS do_frame
FROM (SELECT upid, token, min(ts) AS ts, max(ts + dur) - min(ts) AS dur, max(missed) AS missed, max(stuffed) AS stuffed,
        max(compositor_late) AS compositor_late, max(mispredicted) AS mispredicted, max(dropped) AS dropped,
        max(resynced) AS resynced, max(display_frame_token) AS display_frame_token
      FROM $layer_frames GROUP BY upid, token) f
LEFT JOIN $promised p USING (upid, token)
UNION ALL
SELECT upid, ts, end_ts - ts, due_from, period, end_ts - due_from - period, end_ts - due_from > period,
  0, 0, 0, 0, NULL, do_frame
FROM $sliced_frames
