# Empirical orthogonal functions of sea surface temperature, from a folder of yearly netCDF files.
# The result has coordinates, units and times, so xarray plots it as it is:
#
#   result = xarray.open_dataset("examples/pipelines/eofs.out.nc")
#   result.eofs.where(result.ocean).plot(col="mode")
#   result.pcs.plot(hue="mode")

params:
  modes: 2

# The files are joined along time, and each is unpacked by its own scale and offset.
inputs:
  sst: {files: ../data/sst/sst.*.nc, dataset: sst, concatenate: 0, missing: nan}
  time: {files: ../data/sst/sst.*.nc, dataset: time, concatenate: 0}
  lat: ../data/sst/sst.2001.nc:/lat
  lon: ../data/sst/sst.2001.nc:/lon

steps:
  months: sst.shape[0]
  ocean: isfinite(sum(sst, axis=0))

  # Take away the mean of each calendar month. Land counts as zero.
  by_year: reshape(where(ocean, sst, 0), (-1, 12, lat.shape[0], lon.shape[0]))
  anomalies: by_year - mean(by_year, axis=0)

  # Weigh each cell's variance by its area.
  weight: sqrt(cos(lat * pi / 180))[:, None]
  X: reshape(anomalies * weight, (months, -1))
  U, s, Vh: svd(X, k=modes)

  # Each pattern is the anomaly that goes with one standard deviation of its series.
  pcs: U * sqrt(months)
  eofs: reshape(s[:, None] * Vh, (modes, lat.shape[0], lon.shape[0])) / weight / sqrt(months)
  explained: s ** 2 / sum(X ** 2)

assert:
  # The data hold two patterns and a little noise. The stronger one peaks on the equator.
  - sum(explained) > 0.98
  - abs(lat[argmax(max(abs(eofs[0]), axis=1))]) < 5
  - max(abs(pcs.T @ pcs / months - eye(modes))) < 1e-10

# An input that is saved as it is keeps its units. A vector with a dimension's name is its coordinate.
output:
  file: eofs.out.nc
  save:
    time: time
    lat: lat
    lon: lon
    mode: arange(1, modes + 1)
    ocean: {expr: ocean, dims: [lat, lon]}
    eofs: {expr: eofs, dims: [mode, lat, lon], attrs: {long_name: EOFs of SST, units: K}}
    pcs: {expr: pcs, dims: [time, mode], attrs: {long_name: principal components, units: 1}}
    explained: {expr: explained, dims: [mode], attrs: {long_name: share of the variance}}
