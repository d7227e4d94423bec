"""What one task's outcome means for others: releases, holds, approvals and questions."""
