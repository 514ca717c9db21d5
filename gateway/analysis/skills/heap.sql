-- name: heap_dump
-- The last dump of the process that has the most objects in it.
SELECT upid, graph_sample_ts AS ts, a.name AS process, count() AS objects, sum(self_size) AS bytes,
  sum(native_size) AS native_bytes
FROM heap_graph_object CROSS JOIN $apps a USING (upid), $bounds b
WHERE reachable AND (a.chosen OR a.name = 'pid 0') AND graph_sample_ts >= b.start_ts AND graph_sample_ts < b.end_ts
GROUP BY upid, graph_sample_ts ORDER BY graph_sample_ts = max(graph_sample_ts) OVER (PARTITION BY upid) DESC,
  objects DESC, upid LIMIT 1

-- name: classes (id)
SELECT id, superclass_id, coalesce(deobfuscated_name, name) AS name FROM heap_graph_class

-- name: components (id)
-- Activities, services, and whatever LeakCanary was watching. An hprof file says which activities are destroyed;
-- otherwise one is live while ActivityThread has it. After that, whatever still holds it leaks it.
WITH RECURSIVE kinds(id) AS (
  SELECT id FROM $classes WHERE name IN ('android.app.Activity', 'android.app.Service')
  UNION SELECT c.id FROM kinds JOIN $classes c ON c.superclass_id = kinds.id
), live AS (
  SELECT owned_id FROM heap_graph_reference CROSS JOIN heap_graph_object record ON record.id = owner_id
  WHERE field_name GLOB '*ActivityClientRecord.activity' AND owned_id IS NOT NULL AND record.reachable
  UNION ALL
  SELECT item.owned_id FROM heap_graph_reference services
  CROSS JOIN heap_graph_object map ON map.id = services.owned_id
  CROSS JOIN heap_graph_reference store ON store.reference_set_id = map.reference_set_id
  CROSS JOIN heap_graph_object array ON array.id = store.owned_id
  CROSS JOIN heap_graph_reference item ON item.reference_set_id = array.reference_set_id
  WHERE services.field_name = 'android.app.ActivityThread.mServices' AND item.owned_id IS NOT NULL
), candidates AS (
  SELECT id FROM heap_graph_object WHERE +type_id IN kinds
  UNION
  SELECT owned_id FROM heap_graph_reference CROSS JOIN heap_graph_object o ON o.id = owner_id
  CROSS JOIN $classes c ON c.id = o.type_id
  WHERE field_name = 'java.lang.ref.Reference.referent' AND c.name GLOB '*leakcanary.KeyedWeakReference'
)
SELECT o.id, c.name AS class,
  coalesce((SELECT NOT bool_value FROM heap_graph_object_data data JOIN heap_graph_primitive USING (field_set_id)
            WHERE data.id = o.object_data_id AND field_name = 'android.app.Activity.mDestroyed'),
              o.id IN live) AS is_live
FROM $heap_dump d CROSS JOIN candidates CROSS JOIN heap_graph_object o USING (id)
CROSS JOIN $classes c ON c.id = o.type_id
WHERE +o.upid = d.upid AND +o.graph_sample_ts = d.ts AND o.reachable

-- name: heap_roots
SELECT o.id AS node_id, c.name GLOB 'java.lang.Class<*' AS is_class
FROM heap_graph_object o CROSS JOIN $classes c ON c.id = o.type_id
WHERE EXISTS (SELECT 1 FROM $components WHERE NOT is_live) AND (root_type IS NOT NULL OR (reachable AND is_class))

-- name: routes (id)
-- Each object's parent on a shortest path of strong references. An object with several roots has no single dominator,
-- and a static field is a root that the app can fix, so paths from classes are preferred to those from other roots.
INCLUDE PERFETTO MODULE graphs.search;
WITH strong AS NOT MATERIALIZED (
  SELECT owner_id AS source_node_id, owned_id AS dest_node_id FROM heap_graph_reference
  WHERE owned_id IS NOT NULL AND EXISTS (SELECT 1 FROM $heap_roots)
    AND coalesce(field_name, '') NOT IN ('java.lang.ref.Reference.referent', 'java.lang.ref.FinalizerReference.zombie')
), from_classes AS MATERIALIZED (
  SELECT node_id, parent_node_id FROM graph_reachable_bfs!(strong, (SELECT node_id FROM $heap_roots WHERE is_class))
)
SELECT CAST(node_id AS INT) AS id, parent_node_id AS parent_id, 1 AS from_class FROM from_classes
UNION ALL
SELECT CAST(node_id AS INT), parent_node_id, 0 FROM graph_reachable_bfs!(
  (SELECT * FROM strong WHERE EXISTS (SELECT 1 FROM $components
     WHERE NOT is_live AND id NOT IN (SELECT node_id FROM from_classes))),
  (SELECT node_id FROM $heap_roots WHERE NOT is_class))

-- name: links
-- The path to each leaked component, one reference a row. An array's element has no field.
WITH RECURSIVE up(leaked, class, from_class, height, id, parent_id) AS (
  SELECT c.id, class, max(from_class), 0, c.id, parent_id FROM $components c JOIN $routes USING (id) WHERE NOT is_live
  GROUP BY c.id
  UNION ALL
  SELECT leaked, class, up.from_class, height + 1, r.id, r.parent_id FROM up
  JOIN $routes r ON r.id = up.parent_id AND r.from_class = up.from_class WHERE r.parent_id IS NOT NULL AND height < 100
)
SELECT leaked, class, from_class, height, up.parent_id AS owner_id, owner.root_type,
  (SELECT min(coalesce(deobfuscated_field_name, field_name)) FROM heap_graph_reference
   WHERE reference_set_id = owner.reference_set_id AND +owned_id = up.id AND field_name NOT GLOB '[[]*'
     AND field_name != '') AS field
FROM up CROSS JOIN heap_graph_object owner ON owner.id = up.parent_id

-- name: retained (id)
INCLUDE PERFETTO MODULE android.memory.heap_graph.dominator_tree;
SELECT t.id, t.depth, o.type_id, dominated_size_bytes + dominated_native_size_bytes AS bytes
FROM heap_graph_dominator_tree t CROSS JOIN heap_graph_object o USING (id), $heap_dump d
WHERE (t.depth = 1 OR +t.id IN (SELECT id FROM $components)) AND +o.upid = d.upid AND +o.graph_sample_ts = d.ts

-- name: leaks
-- Following the same fields down from the holder finds every instance that it holds, live ones included.
WITH RECURSIVE paths AS MATERIALIZED (
  SELECT leaked, class, from_class, max(height) AS top, owner_id AS holder_id, field AS holder, root_type
  FROM $links GROUP BY leaked
), holders AS MATERIALIZED (
  SELECT class, holder, from_class, root_type, count() AS destroyed, sum(bytes) AS retained, min(top) AS top, holder_id,
    leaked
  FROM paths LEFT JOIN $retained ON id = leaked GROUP BY class, holder
  ORDER BY destroyed DESC, retained DESC, holder LIMIT 10
), down(leaked, height, id) AS (
  SELECT leaked, top, holder_id FROM holders
  UNION
  SELECT down.leaked, down.height - 1, r.owned_id FROM down JOIN $links l USING (leaked, height)
  CROSS JOIN heap_graph_object o ON o.id = down.id
  CROSS JOIN heap_graph_reference r ON r.reference_set_id = o.reference_set_id
  WHERE r.owned_id IS NOT NULL AND (l.field IS NULL OR l.field = coalesce(r.deobfuscated_field_name, r.field_name))
), live AS (
  SELECT leaked, count() AS live FROM down JOIN $components c USING (id) JOIN holders h USING (leaked)
  WHERE height = -1 AND is_live AND c.class = h.class GROUP BY leaked
)
SELECT class, holder, iif(from_class, 'static', 'root') AS held_by, iif(from_class, NULL, root_type) AS root_type,
  destroyed + coalesce(live, 0) AS instances, destroyed, live, retained,
  -- The platform's fields cannot be changed, so the place to fix is the first that is not one of them.
  (SELECT field FROM $links l WHERE l.leaked = h.leaked AND field IS NOT NULL
     AND regexp_extract(field, '^(java|android|dalvik|kotlin|libcore|sun|com\.android\.internal)x?\.') IS NULL
   ORDER BY height DESC LIMIT 1) AS own_field,
  (SELECT group_concat(coalesce(field, '[]'), ' → ' ORDER BY height DESC) FROM $links l
   WHERE l.leaked = h.leaked) AS path
FROM holders h LEFT JOIN live USING (leaked) ORDER BY destroyed DESC, retained DESC, holder

-- name: dominators
SELECT c.name AS class, count() AS objects, sum(bytes) AS retained FROM $retained JOIN $classes c ON c.id = type_id
WHERE depth = 1 GROUP BY c.name ORDER BY retained DESC, class

-- name: headline
SELECT nullif(process, 'pid 0') AS process, objects, bytes AS reachable, native_bytes AS native FROM $heap_dump

-- name: summary
SELECT h.*, class AS top_class, retained AS top_retained FROM $headline h LEFT JOIN $dominators d ON d.rowid = 1
