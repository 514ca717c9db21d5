-- Every table, function and macro of the engine's SQL library, as the engine itself describes them.
SELECT m.module, t.name, t.exposed, t.description, NULL AS args, t.cols
FROM __intrinsic_stdlib_modules() m, __intrinsic_stdlib_tables(m.module) t
UNION ALL
SELECT m.module, f.name, f.exposed, f.description, f.args, f.cols
FROM __intrinsic_stdlib_modules() m, __intrinsic_stdlib_functions(m.module) f
UNION ALL
SELECT m.module, x.name || '!', x.exposed, x.description, x.args, '[]'
FROM __intrinsic_stdlib_modules() m, __intrinsic_stdlib_macros(m.module) x
