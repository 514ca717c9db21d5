-- name: browser_events
SELECT 1 FROM slice WHERE name GLOB 'PageLoadMetrics.*' OR name IN ('navigationStart', 'RunTask')
  OR category GLOB '*toplevel*' LIMIT 1

-- name: paints (fcp_ts)
-- The renderer's marks. Without the mark of its start, a navigation begins with the browser's metric for that paint.
WITH marked AS (
  SELECT key, max(url) AS url, min(iif(name = 'navigationStart', ts, NULL)) AS ts, max(utid) AS utid,
    CAST(min(iif(name = 'firstContentfulPaint', ts, NULL)) AS INT) AS fcp_ts,
    max(iif(name GLOB 'largest*', ts, NULL)) AS lcp_ts
  FROM $web_events WHERE key IS NOT NULL AND (name = 'navigationStart' OR name GLOB '*ContentfulPaint*')
  GROUP BY key HAVING NOT max(in_iframe)
), metrics AS MATERIALIZED (
  SELECT ts, ts + dur AS fcp_ts, extract_arg(arg_set_id, 'page_load.url') AS url FROM slice
  WHERE name = 'PageLoadMetrics.NavigationToFirstContentfulPaint'
)
SELECT key, utid, coalesce(p.url, m.url) AS url, coalesce(p.ts, m.ts) AS ts, p.fcp_ts, lcp_ts
FROM marked p LEFT JOIN metrics m ON abs(m.fcp_ts - p.fcp_ts) < 2000000 GROUP BY key

-- name: loads
-- The Core Web Vitals call a largest paint good up to 2.5 s and poor from 4 s; a first paint, 1.8 s and 3 s.
-- The library finds no load in a trace from DevTools or from a recent Chrome.
INCLUDE PERFETTO MODULE chrome.page_loads;
WITH loads AS (
  SELECT l.url, navigation_start_ts AS ts, fcp, lcp, key, utid
  FROM chrome_page_loads l LEFT JOIN $paints p ON p.fcp_ts BETWEEN l.fcp_ts - 2000000 AND l.fcp_ts + 2000000
  GROUP BY l.id
  UNION ALL
  SELECT url, ts, fcp_ts - ts, lcp_ts - ts, key, utid FROM $paints
  WHERE fcp_ts > ts AND NOT EXISTS (SELECT 1 FROM chrome_page_loads)
)
SELECT row_number() OVER (ORDER BY ts) AS number, count() OVER () AS navigations, url, fcp / 1e6 AS fcp_ms,
  lcp / 1e6 AS lcp_ms,
  coalesce(lcp, fcp) / 1e6 AS load_ms, iif(lcp IS NULL, 'none', 'known') AS largest, ts AS start_ts,
  ts + coalesce(lcp, fcp) AS end_ts,
  CASE WHEN lcp > 4e9 OR fcp > 3e9 THEN 'high' WHEN lcp > 2.5e9 OR fcp > 1.8e9 THEN 'warning'
  ELSE 'info' END AS severity,
  row_number() OVER (PARTITION BY url ORDER BY ts) AS visit, key, utid
FROM loads, $bounds b WHERE ts < b.end_ts AND ts + coalesce(lcp, fcp) > b.start_ts ORDER BY ts

-- name: requests
SELECT key, max(url) AS url, max(utid) AS utid, max(blocks_paint) AS blocks_paint,
  min(iif(name = 'ResourceSendRequest', ts, NULL)) AS ts,
  min(iif(name = 'ResourceReceiveResponse', ts, NULL)) AS answered_ts,
  max(iif(name = 'ResourceFinish', ts, NULL)) AS end_ts
FROM $web_events WHERE name GLOB 'Resource*' GROUP BY key

-- name: page_requests
SELECT 1 FROM $requests UNION ALL SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM $loads) LIMIT 1

-- name: causes
-- Before the paint: the wait for the document, long tasks on the page's thread, and the longest request that either
-- blocks painting or ended just before it. A request's end is noted on that thread, so long tasks are taken from it.
WITH slowest AS MATERIALIZED (
  SELECT l.*, coalesce(r.answered_ts, l.start_ts) AS answered_ts
  FROM $loads l LEFT JOIN $requests r USING (key) ORDER BY load_ms DESC, number LIMIT 30
), busy AS MATERIALIZED (
  SELECT number, t.id, max(t.ts, answered_ts) AS ts, min(t.end_ts, l.end_ts) AS end_ts
  FROM slowest l JOIN $web_tasks t ON t.utid = l.utid AND t.ts < l.end_ts AND t.end_ts > answered_ts
), parts AS (
  SELECT number, 'server' AS cause, answered_ts - start_ts AS ns, url AS resource, NULL AS id, start_ts AS ts,
    answered_ts AS end_ts, NULL AS longest
  FROM slowest
  UNION ALL
  SELECT number, 'long_tasks', sum(end_ts - ts), NULL, id, ts, end_ts, max(end_ts - ts) FROM busy GROUP BY number
  UNION ALL
  SELECT number, iif(blocks_paint, 'blocking_request', 'late_request'),
    max(r.end_ts - r.ts - (SELECT total(max(min(t.end_ts, r.end_ts) - max(t.ts, r.ts), 0)) FROM busy t
                           WHERE t.number = l.number)), r.url, NULL, r.ts, r.end_ts, NULL
  FROM slowest l JOIN $requests r ON r.utid = l.utid AND r.key != l.key AND r.ts >= l.start_ts AND r.end_ts <= l.end_ts
  WHERE blocks_paint OR r.end_ts > l.end_ts - 200000000 GROUP BY number
)
SELECT number, url, visit, load_ms, cause, ns / 1e6 AS cause_ms, ns / load_ms / 1e4 AS share_pct, resource, script,
  function, layout_ms, iif(ns / 1e6 >= 0.3 * load_ms, severity, 'info') AS severity, p.ts AS start_ts, p.end_ts
FROM parts p JOIN slowest USING (number) LEFT JOIN $web_work USING (id)
WHERE ns >= 100000000 AND ns / 1e6 >= 0.2 * load_ms ORDER BY ns DESC, number, cause

-- name: navigations
-- A slow load is ranked by its time only where no cause is.
SELECT *, iif(number IN (SELECT number FROM $causes WHERE severity != 'info'), NULL, load_ms) AS unexplained_ms
FROM $loads ORDER BY number

-- name: summary
SELECT navigations, url, max(load_ms) AS slowest_ms, (SELECT percentile(fcp_ms, 50) FROM $navigations) AS median_fcp_ms
FROM $navigations HAVING count() > 0

-- name: browser_tasks
SELECT task, posted_from, thread, (end_ts - ts) / 1e6 AS task_ms, count() OVER () AS long_tasks, script, function,
  layout_ms, ts AS start_ts, end_ts
FROM $web_tasks LEFT JOIN $web_work USING (id) ORDER BY task_ms DESC, ts

-- name: headline
SELECT url, count() AS navigations, percentile(fcp_ms, 50) AS fcp_ms, percentile(lcp_ms, 50) AS lcp_ms FROM $navigations
GROUP BY url ORDER BY 3 DESC, 1
