ORCHESTRATION = {"source": "main.cpp", "function_name": "aicpu_orchestration_entry"}
KERNELS = [{"func_id": 0, "name": "scale", "source": "scale.cpp", "core_type": "aiv"}]
