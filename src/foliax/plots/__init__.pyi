from ._fit import plot_fit as plot_fit
from ._flows import density as density
from ._flows import sample_grid as sample_grid
from ._html import notebook_view as notebook_view
from ._many import plot_calibration as plot_calibration
from ._many import plot_each as plot_each
from ._many import plot_power as plot_power
from ._report import write_report as write_report
