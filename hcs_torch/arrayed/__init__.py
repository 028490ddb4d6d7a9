"""The plate stage that ``plates``, ``mram`` and ``doses`` share: from well tables to checked and corrected plates."""
