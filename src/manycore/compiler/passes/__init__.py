"""Passes from IR to IR. `registry` names them, and `compiler.pipelines` lists those of each target."""
