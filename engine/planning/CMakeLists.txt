orrery_library(planning PUBLIC core PRIVATE document report simulate spot training wire)
