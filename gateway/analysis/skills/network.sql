-- name: traffic
INCLUDE PERFETTO MODULE android.network_packets;
SELECT package_name AS package, sum(packet_length) AS bytes,
  sum(iif(direction = 'Received', packet_length, 0)) AS received,
  sum(iif(direction = 'Transmitted', packet_length, 0)) AS sent, sum(packet_count) AS packets,
  group_concat(DISTINCT iface ORDER BY iface) AS interfaces, min(ts) AS start_ts, max(ts + dur) AS end_ts
FROM android_network_packets, $bounds b
WHERE (:package IS NULL OR package_name = :package) AND ts >= b.start_ts AND ts < b.end_ts GROUP BY 1 ORDER BY 2 DESC, 1

-- name: headline
SELECT package, received, sent, packets FROM $traffic
