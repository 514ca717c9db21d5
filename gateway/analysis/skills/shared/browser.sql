-- A browser's own events and long tasks, for the page load and interaction skills.

-- name: web_events (name, ts)
-- Their data is under `args.data` in a JSON trace, and under `debug.data` in a protobuf one.
WITH events AS MATERIALIZED (
  SELECT name, ts, dur, track_id, arg_set_id AS args FROM slice
  WHERE name IN ('navigationStart', 'firstContentfulPaint', 'largestContentfulPaint::Candidate', 'EventTiming',
                 'ResourceSendRequest', 'ResourceReceiveResponse', 'ResourceFinish', 'EvaluateScript', 'FunctionCall')
    AND (dur >= 10000000 OR name NOT IN ('EvaluateScript', 'FunctionCall'))
), form AS MATERIALIZED (
  SELECT substr(key, 1, instr(key, '.data.') + 5) AS data FROM events CROSS JOIN args ON arg_set_id = events.args
  WHERE key GLOB '*.data.*' LIMIT 1
)
SELECT name, ts, ts + dur AS end_ts, utid,
  -- The request for a page's document has the navigation's id.
  extract_arg(args, data || iif(name GLOB 'Resource*', 'requestId', 'navigationId')) AS key,
  nullif(extract_arg(args, data || iif(name = 'navigationStart', 'documentLoaderURL', 'url')), '') AS url,
  nullif(extract_arg(args, data || 'functionName'), '') AS function,
  extract_arg(args, data || 'isLoadingMainFrame') IS 0 AS in_iframe,
  extract_arg(args, data || 'renderBlocking') IN ('blocking', 'in_body_parser_blocking') AS blocks_paint,
  args, data
FROM form CROSS JOIN events LEFT JOIN $lanes USING (track_id)

-- name: web_tasks (utid, ts)
-- The web calls a main-thread task long from 50 ms. `ThreadController active` is no task: it spans a run of them.
SELECT s.id, s.name AS task, utid, t.upid, raw.name AS thread, s.ts, s.ts + s.dur AS end_ts, s.track_id,
  coalesce(extract_arg(s.arg_set_id, 'task.posted_from.function_name'), extract_arg(s.arg_set_id, 'args.src_func'))
    AS posted_from
FROM $bounds b CROSS JOIN slice s CROSS JOIN $lanes USING (track_id) CROSS JOIN $threads t USING (utid)
JOIN thread raw USING (utid) LEFT JOIN slice parent ON parent.id = s.parent_id
WHERE s.dur >= 50000000 AND raw.name IN ('CrRendererMain', 'CrBrowserMain', 'Chrome_InProcRendererThread')
  AND s.name != 'ThreadController active' AND (s.depth = 0 OR parent.name = 'ThreadController active')
  AND t.chosen AND s.ts < b.end_ts AND s.ts + s.dur > b.start_ts

-- name: web_work (id)
-- What the longest tasks did: their longest script, their most sampled function, and their time in style and layout.
-- Samples are matched by process, since a JSON trace puts them on the profiler's thread.
SELECT t.id, e.url AS script, coalesce((
    SELECT c.name FROM cpu_profile_stack_sample p CROSS JOIN $calls c ON c.id = p.callsite_id
    WHERE p.ts BETWEEN t.ts AND t.end_ts AND +p.utid IN (SELECT utid FROM $threads WHERE upid = t.upid)
      AND c.name NOT GLOB '(*)' AND c.name != 'unknown code'
    GROUP BY c.name HAVING count() >= 5 ORDER BY count() DESC, c.name LIMIT 1), e.function) AS function,
  (SELECT sum(dur) / 1e6 FROM slice s WHERE s.ts BETWEEN t.ts AND t.end_ts AND +s.track_id = t.track_id
     AND +s.name IN ('Layout', 'UpdateLayoutTree') HAVING sum(dur) > 0.2 * (t.end_ts - t.ts)) AS layout_ms
FROM (SELECT * FROM $web_tasks ORDER BY end_ts - ts DESC, ts LIMIT 30) t
LEFT JOIN $web_events e ON e.rowid = (
  SELECT rowid FROM $web_events WHERE name IN ('EvaluateScript', 'FunctionCall') AND ts BETWEEN t.ts AND t.end_ts
    AND utid = t.utid ORDER BY end_ts - ts DESC, ts LIMIT 1)
