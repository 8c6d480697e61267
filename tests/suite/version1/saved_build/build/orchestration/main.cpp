void aicpu_orchestration_entry(const ChipTaskArgs& orch_args) {
          const ChipTensor& x = orch_args.tensor(0).ref();
          const ChipTensor& y = orch_args.tensor(1).ref();
          CoreTaskArgs task;
          task.add_input(x);
          task.add_inout(y);
          rt_submit_aiv_task(0, task);
        }